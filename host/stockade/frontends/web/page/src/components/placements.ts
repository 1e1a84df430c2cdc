/** How much room each placement gives. */

export interface Layout {
  /** As wide as its place, with the extension's name beside it. Else it sits in a row of the page's own. */
  fills: boolean;
  /** Once for each message or session. */
  repeats: boolean;
  maxWidth: number;
  maxHeight: number;
}

const IN_ROW = { fills: false, repeats: false, maxWidth: 420, maxHeight: 40 };
const BLOCK = { fills: true, repeats: false, maxWidth: 10_000, maxHeight: 320 };
const TALL = { ...BLOCK, maxHeight: 2000 };
const BY_MESSAGE = { ...BLOCK, repeats: true };
const PANEL = { ...BLOCK, maxHeight: 560 };

const LAYOUTS: Record<string, Layout> = {
  "app-floating": PANEL,
  "project-floating": PANEL,
  "task-floating": PANEL,
  settings: TALL,
  "welcome-page": TALL,
  "task-input-above": BLOCK,
  "task-message": { ...TALL, repeats: true },
  "task-message-above": BY_MESSAGE,
  "task-message-below": BY_MESSAGE,
  "task-message-bar": { ...IN_ROW, repeats: true },
  "task-message-bar-menu": BLOCK,
  "task-messages-bottom": BLOCK,
  "task-messages-top": BLOCK,
  "task-sidebar-item-badges": { ...IN_ROW, repeats: true, maxWidth: 120 },
  "task-state-actions": { ...IN_ROW, maxWidth: 640, maxHeight: 120 },
  "task-state-actions-all": BLOCK,
  "task-usage-info-bottom": BLOCK,
  "tasks-sidebar-bottom": BLOCK,
  "tasks-sidebar-header": BLOCK,
};

export const layoutOf = (placement: string): Layout => LAYOUTS[placement] ?? IN_ROW;
