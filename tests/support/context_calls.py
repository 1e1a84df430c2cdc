"""Makes context calls from inside a real sandboxed extension, with no test code of its own there."""

from support.host import call_tool

_CODE = '''
@ext.tool(name="NAME_calls")
async def calls(method: str, arguments: dict, ctx: Context) -> str:
    """Make one context call."""
    service, name = method.split(".")
    for key, kind in {"files": types.ContextFile, "todos": types.Todo}.items():
        if key in arguments:
            arguments[key] = [kind(**each) for each in arguments[key]]
    try:
        value = await getattr(getattr(ctx, service), name)(**arguments)
    except HostError as error:
        value = {"error": str(error), "capability": getattr(error, "capability", None)}
    return json.dumps(value, default=lambda record: {
        field.name: getattr(record, field.name) for field in dataclasses.fields(record)
    })
'''


def calling(bench, name, *capabilities):
    """An extension for `caller`. Open the host with autonomy="autonomous"."""
    return bench.extension(name, _CODE.replace("NAME", name), *capabilities)


def caller(host, name):
    """A function that gives a call's answer as JSON, or its error and the capability that it lacked."""

    async def make(method, /, **arguments):
        return (await call_tool(host, f"{name}_calls", method=method, arguments=arguments)).json

    return make
