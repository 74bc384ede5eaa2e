/** The same as in package.json, which not every browser and bundler can import. */
export const VERSION = "0.1.0";
