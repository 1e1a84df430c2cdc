/**
 * `pi.registerMcpServer`. No extension may add to the host's MCP servers, so Pi's own client connects these.
 * They run in this sandbox under this extension's grants, and their tools count as its own.
 */

import { join } from "node:path";
import type { Json } from "stockade-sdk";
import { fire, isHeard } from "./local.ts";
import { AGENT, piAgent, piFile } from "./modules.ts";

// The host offers these two as soon as a tool needs them. Pi's client looks for them before that.
const REACHING = ["codemode", "tool_search"];

function client(pi: Json): void {
  piAgent.createMcpExtension({ loadConfig: () => ({ servers: [], errors: [] }) })({
    ...pi,
    // Its prompt may send the model to either, and with this exposure the host offers both.
    registerTool: (tool: Json) =>
      pi.registerTool(tool.exposure === "deferred" ? { ...tool, exposure: "codemode" } : tool),
    getAllTools: () => [...pi.getAllTools(), ...REACHING.map((name) => ({ name, reachesTools: () => [] }))],
    getActiveTools: () => [...new Set([...pi.getActiveTools(), ...REACHING])],
  });
}

/** `add` runs a factory as part of the extension. */
export function mcpServers(add: (factory: Json) => void) {
  const servers = new Map<string, Json>();
  const getMcpServers = () => structuredClone([...servers.values()]);
  const announce = () => void fire("mcp_servers_change", { servers: getMcpServers() });
  return {
    getMcpServers,
    registerMcpServer(name: string, given: Json): void {
      const config = piFile(join(AGENT, "core/mcp-servers.js")).validateMcpServerConfig(name, given);
      if (typeof config === "string") throw new Error(config);
      servers.set(name, { name, config, extensionPath: process.argv[1] });
      // As in Pi, an extension that handles this event connects the servers itself.
      if (isHeard("mcp_servers_change")) announce();
      else add(client);
    },
    unregisterMcpServer(name: string): void {
      if (servers.delete(name)) announce();
    },
  };
}
