// Runs one of the model's scripts. It confines nothing: the sandbox round it holds no grant, and the host
// checks each line that it sends.
const { connect } = require("node:net");
const { createInterface } = require("node:readline");
const { format } = require("node:util");
const { compileFunction } = require("node:vm");

const socket = connect(process.env.STOCKADE_SOCKET);
const waiting = new Map();
const EXIT = Symbol("exit");
let lastId = 0;
let started = false;
let store = {};
let outcome;

const send = (request) => socket.write(`${JSON.stringify(request, wellFormed)}\n`);
const wellFormed = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);
const shown = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? String(value)));
const text = (value) => void send({ kind: "text", text: shown(value) });
const plain = (name) => name.toLowerCase().replace(/[^a-z0-9]/g, "");

function ask(request) {
  if (outcome) return new Promise(() => {});
  socket.ref();
  send({ ...request, id: ++lastId });
  return new Promise((resolve, reject) => waiting.set(lastId, { resolve, reject }));
}

/** The first outcome counts. It is sent once every call that was begun has ended, so none is half done. */
function end(error) {
  // The stack's first lines say where in the script it was thrown.
  const problem = error?.stack?.split("\n").filter((line) => !/^\s+at (?!.*script\.js)/.test(line));
  outcome ??= { text: error === EXIT ? "" : (problem?.join("\n") ?? `It threw ${shown(error)}`) };
  if (!waiting.size && !socket.writableEnded) {
    send({ kind: "end", store, ...outcome });
    socket.ref().end();
  }
}

function image(given) {
  const url = /^data:([^;,]+);base64,(.*)$/s.exec(given?.image_url ?? given);
  const [name, data] = url ? url.slice(1) : [given?.mimeType, given?.data];
  if (!name || !data) throw new TypeError("image() takes an image block, or a base64 data: URL.");
  send({ kind: "image", name, text: data });
}

function globalsFor(specs) {
  // Models write a name in many ways, such as tools.Bash, or tools.get_user for get-user.
  const find = (name) => {
    const alike = specs.filter((spec) => plain(spec.name) === plain(name));
    return specs.find((spec) => spec.name === name) ?? (alike.length === 1 ? alike[0] : undefined);
  };
  const brief = ({ name, description }) => ({ name, description });
  const caller = (name) => async (input) =>
    ask({ kind: "call", name: find(name)?.name ?? name, text: JSON.stringify(input ?? {}) });
  const print = (...values) => text(format(...values));
  return {
    tools: new Proxy(Object.fromEntries(specs.map(({ name }) => [name, caller(name)])), {
      get: (_, name) =>
        typeof name === "string" && !/^(then|toJSON)$/.test(name) ? caller(name) : undefined,
    }),
    text,
    image,
    console: { log: print, info: print, warn: print, error: print, debug: print },
    exit() {
      end(EXIT);
      throw EXIT;
    },
    store(key, value) {
      store[key] = value === undefined ? undefined : JSON.parse(JSON.stringify(value));
    },
    load: (key) => structuredClone(Object.hasOwn(store, key) ? store[key] : undefined),
    ALL_TOOLS: specs.map(brief),
    describeTool: find,
    searchTools: async (query, { limit = 8 } = {}) =>
      (await ask({ kind: "search", text: String(query), limit })).map(find).map(brief),
  };
}

async function run({ code, tools }) {
  const globals = globalsFor(tools);
  const body = `return (async () => {${code}\n})();`;
  const script = compileFunction(body, Object.keys(globals), { filename: "script.js" });
  const value = await script(...Object.values(globals));
  if (value !== undefined) text(value);
  return EXIT;
}

process.on("uncaughtException", end);
process.on("unhandledRejection", end);
process.on("beforeExit", () => end(new Error("It waits for a promise that can never settle.")));
createInterface({ input: socket, crlfDelay: Number.POSITIVE_INFINITY }).on("line", (line) => {
  const message = JSON.parse(line);
  if (started) {
    const { resolve, reject } = waiting.get(message.id);
    waiting.delete(message.id);
    if ("error" in message) reject(new Error(message.error));
    else resolve(message.value);
    if (outcome) end();
  } else {
    started = true;
    store = { ...message.store };
    run(message).then(end, end);
  }
  // With no call open, only the script's own timers keep the process alive.
  setImmediate(() => (waiting.size || outcome ? socket.ref() : socket.unref()));
});
