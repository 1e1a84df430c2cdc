/** What extensions offer, and the code and data that the page fetches for their frames. */
import { request } from "../connection.ts";
import { getState, type State } from "../store.ts";

export interface Component {
  id: string;
  placement: string;
  title: string;
  loadData: boolean;
  noDataCache: boolean;
  filter: { types: string[]; serverName: string; toolName: string } | null;
}

export interface Offer {
  extension: string;
  /** Changes with the code. */
  revision: string;
  grants: string[];
  components: Component[];
}

export interface Code {
  sources: Record<string, string>;
  libraries: string;
}

export type Loaded = { data: unknown } | { error: string };

interface Cached {
  session: string;
  /** What `loaded` is, or will be, current for. */
  stamp: string;
  loaded?: Loaded;
  loading: boolean;
}

type WithOffers = State & { offers?: Offer[]; refreshes?: Record<string, number> };

const NONE: Offer[] = [];
const codes = new Map<string, { revision: string; code: Promise<Code> }>();
const cache = new Map<string, Cached>();
export const onLoaded = new Set<() => void>();

export const offersOf = (state: WithOffers): Offer[] => state.offers ?? NONE;

export function codeOf({ extension, revision }: Offer): Promise<Code> {
  let known = codes.get(extension);
  if (known?.revision !== revision) {
    known = { revision, code: request<Code>("component_code", { extension }) };
    known.code.catch(() => codes.delete(extension));
    codes.set(extension, known);
  }
  return known.code;
}

/** One component's data. `row` is the session in whose row it is drawn, and is empty for the open one. */
export interface DataSource {
  component: string;
  row: string;
}

/** The latest that is known. One request is in flight at most, however often the extension refreshes. */
export function dataOf({ extension, revision, grants }: Offer, source: DataSource): Loaded | undefined {
  const state: WithOffers = getState();
  const name = `${extension}/${source.component}`;
  const session = state.session?.id ?? "";
  // What it loaded without a grant may be an empty stand-in.
  const stamp = `${revision} ${grants} ${state.refreshes?.[name]}`;
  const old = cache.get(`${name}/${source.row}`);
  const cached = old?.session === session ? old : { session, stamp: "", loading: false };
  cache.set(`${name}/${source.row}`, cached);
  if (cached.stamp !== stamp && !cached.loading && state.connection === "open") {
    Object.assign(cached, { stamp, loading: true });
    void load(cached, extension, source);
  }
  return cached.loaded;
}

export function expireData(extension: string, { component, row }: DataSource): void {
  const cached = cache.get(`${extension}/${component}/${row}`);
  if (cached && !cached.loading) cached.stamp = "";
}

async function load(cached: Cached, extension: string, { component, row }: DataSource): Promise<void> {
  try {
    cached.loaded = { data: await request("component_data", { extension, component, session: row }) };
  } catch (error) {
    if (getState().connection === "open") cached.loaded = { error: (error as Error).message };
    else cached.stamp = "";
  }
  cached.loading = false;
  for (const listener of onLoaded) listener();
}
