// Which WebGPU adapter is used, and whether.

/** The page and the worker both ask, and get the same one. */
export async function findAdapter(): Promise<GPUAdapter | undefined> {
  const gpu = navigator.gpu as GPU | undefined;
  return (await gpu?.requestAdapter({ powerPreference: "high-performance" }).catch(() => null)) ?? undefined;
}

export function isSoftware({ info }: GPUAdapter): boolean {
  return info.isFallbackAdapter || info.architecture === "swiftshader";
}

/** "any" is for a user who has asked for the GPU. Unasked, only a real one is worth it. */
export type GpuWish = "none" | "real" | "any";

export async function grants(wish: GpuWish): Promise<boolean> {
  const adapter = wish === "none" ? undefined : await findAdapter();
  return adapter !== undefined && (wish === "any" || !isSoftware(adapter));
}
