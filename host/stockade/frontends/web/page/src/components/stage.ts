/**
 * A frame, and the places that it draws in.
 *
 * A place in the page's chrome has a frame of its own. The places in a list share one for each extension,
 * which lies over the list, scrolls with it, and is clipped to them. So scrolling runs no script.
 */
import { request } from "../connection.ts";
import { getState, subscribe } from "../store.ts";
import type { FromFrame, Props, Spot } from "./bridge.ts";
import { isInvited, takeFocusBack } from "./focus.ts";
import { Frame } from "./frame.ts";
import {
  type Component,
  codeOf,
  type DataSource,
  dataOf,
  expireData,
  type Loaded,
  type Offer,
  offersOf,
  onLoaded,
} from "./offers.ts";
import { hideTooltip, lift, showTooltip } from "./overlays.ts";
import type { Layout } from "./placements.ts";
import { ownProps, type Subject, sharedProps } from "./props.ts";

/** What the page draws at a place. */
export interface Look {
  width: number;
  height: number;
  problem: string;
  /** The frame has a dialog to show, which this brings up. */
  open?: () => void;
}

export interface Place {
  element: HTMLElement;
  component: Component;
  layout: Layout;
  subject: Subject;
  show(change: Partial<Look>): void;
}

const ACTIONS_IN_FLIGHT = 64;
const ACTION_CHARACTERS = 4 << 20;
const PROBLEM_CHARACTERS = 500;
const stages = new WeakMap<HTMLElement, Map<string, Stage>>();

function scrollerOf(element: HTMLElement): HTMLElement {
  for (let each = element.parentElement; each; each = each.parentElement)
    if (stages.has(each) || /auto|scroll/.test(getComputedStyle(each).overflowY)) return each;
  return document.body;
}

function sourceOf({ component, subject: { session } }: Place): DataSource {
  return { component: component.id, row: session && session.id !== getState().session?.id ? session.id : "" };
}

const dataKeyOf = (place: Place) => Object.values(sourceOf(place)).join("/");

export function stageFor(extension: string, { element, layout }: Place): Stage {
  const root = layout.repeats ? scrollerOf(element) : element;
  const here = stages.get(root) ?? new Map<string, Stage>();
  const stage = here.get(extension) ?? new Stage(extension, root, () => here.delete(extension));
  stages.set(root, here.set(extension, stage));
  return stage;
}

export class Stage {
  readonly #extension: string;
  readonly #root: HTMLElement;
  readonly #frame: Frame;
  readonly #ends: (() => unknown)[];
  readonly #resizes = new ResizeObserver(() => this.update());
  readonly #places = new Map<number, Place>();
  /** What the frame has been told. */
  readonly #spots = new Map<number, { spot: Spot; subject: Subject }>();
  readonly #data = new Map<string, Loaded>();
  #told = { revision: "", shared: "", view: "" };
  #lastKey = 0;
  #scheduled = 0;
  #actions = 0;
  #failure = "";
  #stopped = false;
  /** The user has closed its dialog from the ribbon, so each later one waits for the button. */
  #unwelcome = false;
  #lifted: { key: number; lower(): void } | undefined;

  constructor(extension: string, root: HTMLElement, forget: () => void) {
    this.#extension = extension;
    this.#root = root;
    this.#frame = new Frame(extension, {
      given: () => this.#lastKey,
      receive: (message) => this.#receive(message),
      stopped: (why) => {
        this.#stopped = true;
        this.#lower();
        this.#fail(`${why} Reload the page to start it again.`);
      },
    });
    root.append(this.#frame.holder);
    this.#resizes.observe(root);
    const moves = new MutationObserver((records) => {
      const frames = (target: Node) => target instanceof Element && target.matches(".component-frame");
      if (!records.every(({ target }) => frames(target))) this.update();
    });
    moves.observe(root, { subtree: true, childList: true, characterData: true, attributes: true });
    onLoaded.add(this.update);
    this.#ends = [
      forget,
      subscribe(() => {
        if (getState().question) this.#withhold();
        this.update();
      }),
      () => onLoaded.delete(this.update),
      () => moves.disconnect(),
      () => this.#resizes.disconnect(),
      () => cancelAnimationFrame(this.#scheduled),
      () => hideTooltip(this.#frame),
      () => this.#frame.close(),
    ];
  }

  /** Returns what takes it away. */
  add(place: Place): () => void {
    const key = ++this.#lastKey;
    this.#places.set(key, place);
    this.#resizes.observe(place.element);
    // An image that loads moves what follows it, with no change to the document.
    for (const child of this.#root.children) this.#resizes.observe(child);
    if (place.component.noDataCache) expireData(this.#extension, sourceOf(place));
    if (this.#failure) place.show({ problem: this.#failure });
    this.update();
    return () => {
      if (this.#lifted?.key === key) this.#lower();
      this.#places.delete(key);
      this.#resizes.unobserve(place.element);
      this.update();
      // Another session's messages may take the frame over at once.
      queueMicrotask(() => {
        if (!this.#places.size) for (const end of this.#ends.splice(0)) end();
      });
    };
  }

  readonly update = (): void => {
    this.#scheduled ||= requestAnimationFrame(() => {
      this.#scheduled = 0;
      const offer = offersOf(getState()).find((each) => each.extension === this.#extension);
      if (!offer || this.#stopped) return;
      this.#sendCode(offer);
      this.#sendSpots(offer);
    });
  };

  #sendCode(offer: Offer): void {
    const { revision } = offer;
    if (this.#told.revision === revision || getState().connection !== "open") return;
    this.#told.revision = revision;
    codeOf(offer).then(
      (code) => {
        if (this.#told.revision !== revision || this.#stopped) return;
        if (this.#failure) this.#fail("");
        this.#frame.send({ type: "code", ...code });
      },
      (error: Error) => {
        if (getState().connection === "open") this.#fail(error.message);
        else this.#told.revision = "";
      },
    );
  }

  /** Whether the component can be drawn: one that loads data waits for it. */
  #sendData(offer: Offer, place: Place): boolean {
    const { loadData } = place.component;
    const loaded = loadData ? dataOf(offer, sourceOf(place)) : undefined;
    const dataKey = dataKeyOf(place);
    if (loaded && loaded !== this.#data.get(dataKey)) {
      this.#data.set(dataKey, loaded);
      if ("data" in loaded) this.#frame.send({ type: "data", dataKey, data: loaded.data });
    }
    return !loadData || (loaded !== undefined && "data" in loaded);
  }

  #sendSpots(offer: Offer): void {
    const state = getState();
    const props = sharedProps(offer, state);
    const now = {
      shared: JSON.stringify([props, state.theme]),
      view: `${offer.grants} ${state.session?.id}`,
    };
    if (now.shared !== this.#told.shared) this.#frame.send({ type: "shared", props, theme: state.theme });
    const recut = now.view !== this.#told.view;
    Object.assign(this.#told, now);

    const root = this.#root;
    const corner = root.getBoundingClientRect();
    const left = corner.left + root.clientLeft - root.scrollLeft;
    const top = corner.top + root.clientTop - root.scrollTop;
    const changed: (Spot & { props?: Props })[] = [];
    const gone = new Set(this.#spots.keys());
    const boxes: DOMRect[] = [];
    for (const [key, place] of this.#places) {
      const { element, component, layout, subject } = place;
      const told = this.#spots.get(key);
      if (!this.#sendData(offer, place)) {
        const loaded = dataOf(offer, sourceOf(place));
        place.show({ width: 0, height: 0, problem: loaded && "error" in loaded ? loaded.error : "" });
        continue;
      }
      if (!told && !this.#failure) place.show({ problem: "" });
      gone.delete(key);
      const [box] = element.getClientRects();
      if (!box) {
        // Hidden by the page. The frame cannot measure it either, so it is told afresh on its return.
        if (told) told.spot.x = Number.NaN;
        continue;
      }
      const [x, y] = [Math.round(box.left - left), Math.round(box.top - top)];
      const width = layout.fills ? Math.round(box.width) : layout.maxWidth;
      if (box.width && box.height) boxes.push(new DOMRect(x, y, box.width, box.height));
      const fresh = recut || told?.subject !== subject;
      if (!fresh && told?.spot.x === x && told.spot.y === y && told.spot.width === width) continue;
      const { fills, maxHeight } = layout;
      const isSettings = component.placement === "settings";
      const spot = {
        key,
        component: component.id,
        dataKey: dataKeyOf(place),
        x,
        y,
        width,
        fills,
        maxHeight,
        isSettings,
      };
      this.#spots.set(key, { spot, subject });
      changed.push(fresh ? { ...spot, props: ownProps(offer, subject, state) } : spot);
    }
    for (const key of gone) this.#spots.delete(key);
    if (changed.length || gone.size) this.#frame.send({ type: "spots", changed, gone: [...gone] });
    this.#clip(boxes);
  }

  /** Outside the path, the frame draws nothing and gets no click. */
  #clip(boxes: DOMRect[]): void {
    const { style } = this.#frame.holder;
    const path = boxes.map(({ x, y, width, height }) => `M${x} ${y}h${width}v${height}h${-width}z`).join("");
    style.width = `${boxes.reduce((most, box) => Math.max(most, box.right), 1)}px`;
    style.height = `${boxes.reduce((most, box) => Math.max(most, box.bottom), 1)}px`;
    style.clipPath = `path("${path || "M0 0z"}")`;
    this.#frame.element.tabIndex = boxes.length ? 0 : -1;
  }

  #receive(message: FromFrame): void {
    if (message.type === "sizes") {
      for (const { key, width, height } of message.sizes) {
        const place = this.#spots.has(key) ? this.#places.get(key) : undefined;
        const within = (value: number, most: number) => Math.min(Math.max(Math.ceil(value), 0), most);
        place?.show({
          width: within(width, place.layout.maxWidth),
          height: within(height, place.layout.maxHeight),
        });
      }
      return;
    }
    if (message.type === "tooltip" && !message.text) {
      hideTooltip(this.#frame);
      return;
    }
    const place = this.#places.get(message.key);
    if (!place) return;
    if (message.type === "problem") place.show({ problem: message.text.slice(0, PROBLEM_CHARACTERS) });
    else if (message.type === "action") void this.#act(sourceOf(place), message);
    else if (message.type === "room") this.#makeRoom(message.key, place, message.wanted);
    else {
      const beside = this.#lifted ? new DOMRect(0, 80, innerWidth, 0) : place.element.getBoundingClientRect();
      showTooltip(this.#frame, this.#extension, message.text, beside, message.x);
    }
  }

  /** The extension and the component are those of the place, whatever the frame says. */
  async #act({ component, row: session }: DataSource, { id, action, args }: FromFrame & { type: "action" }) {
    this.#actions += 1;
    try {
      if (this.#actions > ACTIONS_IN_FLIGHT)
        throw new Error(`Over ${ACTIONS_IN_FLIGHT} actions are waiting.`);
      if (args.length > ACTION_CHARACTERS) throw new Error("The action's arguments are over 4 MiB.");
      const fields = { extension: this.#extension, component, session, action, args: JSON.parse(args) };
      this.#frame.send({ type: "reply", id, result: await request("component_action", fields) });
    } catch (error) {
      this.#frame.send({ type: "reply", id, error: (error as Error).message });
    } finally {
      this.#actions -= 1;
    }
  }

  /** Only the frame that the user is in may cover the page unasked, and none while there is a question. */
  #makeRoom(key: number, place: Place, wanted: boolean): void {
    if (!wanted) {
      place.show({ open: undefined });
      if (this.#lifted?.key === key) this.#lower();
    } else if (isInvited(this.#frame) && !this.#unwelcome && !getState().question) this.#raise(key, place);
    else if (this.#lifted?.key !== key) place.show({ open: () => this.#raise(key, place) });
  }

  #raise(key: number, place: Place): void {
    if (getState().question || this.#stopped) return;
    this.#lower();
    const box = place.element.getBoundingClientRect();
    const close = () => {
      this.#unwelcome = true;
      this.#withhold();
      this.#frame.send({ type: "dismiss" });
    };
    place.show({ open: undefined });
    this.#frame.send({ type: "lift", lift: { key, x: box.left, y: box.top } });
    this.#lifted = { key, lower: lift(this.#frame, this.#extension, box, close) };
  }

  /** Takes the window back, and leaves the user a button to return to the dialog. */
  #withhold(): void {
    const key = this.#lifted?.key ?? 0;
    const place = this.#places.get(key);
    if (!place) return;
    this.#lower();
    takeFocusBack();
    place.show({ open: () => this.#raise(key, place) });
  }

  #lower(): void {
    if (!this.#lifted) return;
    hideTooltip(this.#frame);
    this.#lifted.lower();
    this.#lifted = undefined;
    this.#frame.send({ type: "lift", lift: null });
  }

  #fail(problem: string): void {
    this.#failure = problem;
    const nothing = problem ? { width: 0, height: 0, open: undefined } : {};
    for (const place of this.#places.values()) place.show({ ...nothing, problem });
  }
}
