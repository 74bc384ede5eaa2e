import type { WllamaConfig } from "./config.js";
import { Connection } from "./connection.js";
import { encode } from "./glue/codec.js";

/** Runs `chaski test-backend-ops` in an engine of its own, so a loaded model is not disturbed. */
export async function testOps(config: WllamaConfig, args: string[]): Promise<{ retcode: number; success: boolean }> {
  const request = encode({ _name: "tbop_req", args: ["test-backend-ops", ...args] });
  const life = new AbortController();
  try {
    const connection = await Connection.open(life.signal, config, {
      threads: 1,
      files: new Map(),
      decodesMedia: false,
      gpu: args.some((arg) => /webgpu/i.test(arg)) ? "any" : "real",
    });
    const { retcode, success } = await connection.ask(request, "tbop_res", "unknown_error");
    return { retcode, success };
  } finally {
    life.abort();
  }
}
