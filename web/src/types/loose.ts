/** Where wllama's types say `any`. A narrower type would refuse programs that compile against those. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type Loose = any;
