/** `props.ui`, with the names and props that AiderDesk gives them. */
import * as blocks from "./blocks.tsx";
import * as buttons from "./buttons.tsx";
import * as dialogs from "./dialogs.tsx";
import * as fields from "./fields.tsx";
import { Tooltip } from "./tooltip.tsx";

export const ui = { ...blocks, ...buttons, ...dialogs, ...fields, Tooltip };
