import { createContext } from "react";
import type { Props } from "../../components/bridge.ts";

export const SpotKey = createContext(0);
/** The props that all components get. */
export const Shared = createContext<Props>({});
