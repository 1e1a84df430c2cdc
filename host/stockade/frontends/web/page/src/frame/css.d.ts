// The frame's build loads style sheets as text.
declare module "*.css" {
  const text: string;
  export default text;
}
