// Names and sizes as the page shows them.

/**
 * A model's name: that of its file, without the ending or a split's number.
 * @param {string} path a file's name or URL
 */
export function modelName(path) {
  const file = path.replace(/\.gguf\?.*/, "").replace(/^.*\//, "");
  return file.replace(/(-\d{5}-of-\d{5})?(\.gguf)?$/i, "") || file;
}

/** @param {number} bytes */
export function size(bytes) {
  return bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(2)} GB`;
}
