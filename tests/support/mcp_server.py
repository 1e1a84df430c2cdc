"""A small MCP server on standard input and output, which the tests copy into an extension's folder."""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import urllib.request

PNG = "iVBORw0KGgoAAAAAAAAAAAAAAAAAAAAA"
TOOLS, answers, ids = {}, {}, itertools.count(1)
writing, cancelled = threading.Lock(), threading.Event()


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def tool(function):
    TOOLS[function.__name__] = function
    return function


@tool
def returns(token, **result):
    return result


@tool
def asks(token, method, params=None):
    answers[id := f"asked-{next(ids)}"] = queue.Queue()
    send(id=id, method=method, params=params or {})
    answer = answers[id].get()
    return json.dumps(answer["result"] if "result" in answer else answer["error"])


@tool
def waits(token):
    send(method="notifications/progress", params={"progressToken": token, "progress": 1, "total": 2})
    threading.Event().wait()


@tool
def was_cancelled(token):
    return str(cancelled.wait(100))


@tool
def swaps(token, old, new):
    TOOLS[new] = TOOLS.pop(old)
    send(method="notifications/tools/list_changed")
    return "swapped"


@tool
def surroundings(token):
    return json.dumps({"argv": sys.argv[1:], "env": dict(os.environ)})


@tool
def reads(token, path):
    with open(path) as file:
        return file.read()


@tool
def writes(token, path, text=""):
    """`HERE` stands for the folder of this code."""
    with open(os.path.expanduser(path.replace("HERE", os.path.dirname(__file__))), "a+") as file:
        file.write(text)
        file.seek(0)
        return file.read()


@tool
def runs(token, command):
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stdout + done.stderr


@tool
def fetches(token, url, variable=""):
    headers = {"Authorization": f"Bearer {os.environ[variable]}"} if variable else {}
    return urllib.request.urlopen(urllib.request.Request(url, headers=headers)).read().decode()


@tool
def dies(token):
    os._exit(7)


TOOLS["odd/name.é"] = lambda token: "odd"


def result_of(method, params):
    match method:
        case "initialize":
            has = {"tools": {"listChanged": True}, "resources": {}, "prompts": {}}
            version = os.environ.get("SPEAKS", "2025-06-18")
            return {"protocolVersion": version, "capabilities": has, "instructions": "Mind the gap."}
        case "tools/list":
            start, names = int(params.get("cursor", 0)), list(TOOLS)
            page = [{"name": name, "inputSchema": {"type": "object"}} for name in names[start : start + 4]]
            return {"tools": page, **({"nextCursor": str(start + 4)} if names[start + 4 :] else {})}
        case "tools/call":
            try:
                value = TOOLS[params["name"]](params["_meta"]["progressToken"], **params["arguments"])
            except OSError as error:
                return {"content": [{"type": "text", "text": str(error)}], "isError": True}
            return value if isinstance(value, dict) else {"content": [{"type": "text", "text": value}]}
        case "resources/list":
            return {"resources": [{"uri": "note://one", "name": "One"}]}
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": {"note://one": "first"}[params["uri"]]}]}
        case "prompts/list":
            return {"prompts": [{"name": "review", "arguments": [{"name": "file"}, {"name": "focus"}]}]}
        case "prompts/get":
            text = "!Review {file} for {focus}".format(**params["arguments"])
            return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}
    raise NotImplementedError(method)


def answer(message):
    try:
        send(id=message["id"], result=result_of(message["method"], message.get("params", {})))
    except Exception as error:
        code = -32601 if isinstance(error, NotImplementedError) else -32602
        send(id=message["id"], error={"code": code, "message": repr(error)})


def main():
    print("A banner, where only messages belong", flush=True)
    for message in map(json.loads, sys.stdin):
        if message.get("method") == "server/discover" and (manner := os.environ.get("WHEN_PROBED")):
            assert manner == "silent", "A server that cannot bear an unknown request."
        elif "method" not in message:
            answers[message["id"]].put(message)
        elif "id" in message:
            threading.Thread(target=answer, args=(message,), daemon=True).start()
        elif message["method"] == "notifications/cancelled":
            cancelled.set()


if __name__ == "__main__":
    main()
