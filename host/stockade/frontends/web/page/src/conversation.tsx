import { memo, useEffect, useRef, useState } from "react";
import { LuArrowDown, LuFence } from "react-icons/lu";
import { Slot } from "./components/index.tsx";
import { IconButton } from "./controls.tsx";
import { Body, Message } from "./message.tsx";
import { ModelForms } from "./models.tsx";
import { useStore } from "./store.ts";

const NEAR_END = 40;

export function Conversation() {
  const scroller = useRef<HTMLDivElement>(null);
  const following = useRef(true);
  const lastTop = useRef(0);
  const [away, setAway] = useState(false);
  const prompts = useStore((state) => state.items.findLast((each) => each.type === "user")?.id);
  const toEnd = () => {
    following.current = true;
    scroller.current?.scrollTo({ top: scroller.current.scrollHeight });
  };
  useEffect(toEnd, [prompts]);
  useEffect(() => {
    const box = scroller.current as HTMLElement;
    const sizes = new ResizeObserver(() => following.current && box.scrollTo({ top: box.scrollHeight }));
    sizes.observe(box);
    sizes.observe(box.firstElementChild as Element);
    return () => sizes.disconnect();
  }, []);
  // Growth also takes the end out of view, so only a move upwards stops the following.
  const onScroll = () => {
    const { scrollTop, scrollHeight, clientHeight } = scroller.current as HTMLElement;
    if (scrollHeight - scrollTop - clientHeight < NEAR_END) following.current = true;
    else if (scrollTop < lastTop.current) following.current = false;
    lastTop.current = scrollTop;
    setAway(!following.current);
  };
  return (
    <div className="reel">
      <section
        className="conversation"
        aria-label="Conversation"
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
        tabIndex={0}
        ref={scroller}
        onScroll={onScroll}
      >
        <div className="messages">
          <Slot placement="task-messages-top" />
          <Finished />
          <Live />
          <Slot placement="task-messages-bottom" />
        </div>
      </section>
      {away && <IconButton icon={LuArrowDown} label="Go to the end" onClick={toEnd} />}
    </div>
  );
}

const Finished = memo(() => {
  const items = useStore((state) => state.items);
  const notices = useStore((state) => state.notices);
  const hasModel = useStore((state) => Boolean(state.session?.model));
  // A notice is no part of the session, and may hold what `!!` printed, so no component is given one.
  const noticesAfter = (count: number) =>
    notices
      .filter((each) => Math.min(each.after, items.length) === count)
      .map((each) => <Body key={each.id} item={each} />);
  return [
    !items.length && hasModel && (
      <Slot key="welcome" placement="welcome-page">
        <Welcome />
      </Slot>
    ),
    !hasModel && <FirstRun key="first run" />,
    ...noticesAfter(0),
    ...items.flatMap((item, index) => [
      <Message key={`${index} ${item.id}`} item={item} />,
      ...noticesAfter(index + 1),
    ]),
  ];
});

const Live = memo(() => {
  const { text, reasoning, output, shells } = useStore((state) => state.live);
  const working = useStore((state) => state.session?.busy && !state.question);
  return (
    <>
      {Object.entries(shells).map(([id, command]) => (
        <Body key={id} item={{ id, type: "shell", command, text: output[id] ?? "" }} />
      ))}
      {(text || reasoning) && <Body item={{ id: "live", type: "response", text, reasoning }} />}
      {working && <div className="pulse" aria-hidden />}
    </>
  );
});

function Welcome() {
  const workspace = useStore((state) => state.session?.workspace);
  const task = useStore((state) => state.session?.task);
  return (
    <div className="centred">
      <LuFence className="emblem" aria-hidden />
      <h2>What shall we work on?</h2>
      {task ? (
        <p>The task {task} has a worktree of its own. Your files stay as they are until you merge it.</p>
      ) : (
        <p>
          The workspace is <code>{workspace}</code>
        </p>
      )}
      <p>
        <kbd>/</kbd> lists the commands. <kbd>!</kbd> runs a shell command of your own.
      </p>
    </div>
  );
}

function FirstRun() {
  return (
    <div className="sheet">
      <h1>Set up a model</h1>
      <p className="faint">The agent needs one. No extension or tool can read your key.</p>
      <ModelForms />
    </div>
  );
}
