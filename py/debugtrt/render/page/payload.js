import { byId } from "./dom.js";

/** Read one of the page's blocks of gzipped JSON. @param {string} id */
export async function unpack(id) {
  const binary = atob(byId(id).textContent ?? "");
  const bytes = new Uint8Array(binary.length);
  for (let place = 0; place < bytes.length; place++) bytes[place] = binary.charCodeAt(place);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}
