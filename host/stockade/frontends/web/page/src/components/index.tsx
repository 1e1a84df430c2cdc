export function Slot(_props: { placement: string; message?: object; session?: object; children?: React.ReactNode }) {
  return null;
}

export function Layer() {
  return null;
}

export function SettingsComponent(_props: { extension: string }) {
  return null;
}
