// The images of sheets, fetched and decoded before they are shown.

/** Return the address of each image that a sheet shows. */
export function imageUrls(sheet) {
  const query = new URLSearchParams({ label: sheet.label });
  // Two photos may be one file. The fragment gives each an element of its own.
  const url = (key) => `/api/images/${sheet.year}/${key.split(":")[0]}?${query}#${encodeURIComponent(key)}`;
  return sheet.shown.map((index) => url(sheet.photos[index]));
}

/** Make an anchor lead to an image's page, if it has one. */
export function linkTo(anchor, href) {
  if (href) Object.assign(anchor, { href, target: "_blank", rel: "noopener noreferrer" });
  else anchor.removeAttribute("href");
}

export class ImageCache {
  #images = new Map();

  of(sheet) {
    return imageUrls(sheet).map((url) => {
      if (!this.#images.has(url)) {
        const image = Object.assign(new Image(), { src: url, alt: "", draggable: false });
        image.addEventListener("error", () => this.#images.delete(url));
        this.#images.set(url, image);
      }
      return this.#images.get(url);
    });
  }

  /** Return a sheet's images once they can be painted, and whether any failed to load. */
  async decoded(sheet) {
    const images = this.of(sheet);
    const results = await Promise.allSettled(images.map((image) => image.decode()));
    return { images, isBroken: results.some(({ status }) => status === "rejected") };
  }

  /** Start to load the images of these sheets, and forget all others. */
  keepOnly(sheets) {
    const wanted = new Set(sheets.flatMap(imageUrls));
    for (const url of this.#images.keys()) if (!wanted.has(url)) this.#images.delete(url);
    for (const sheet of sheets) this.of(sheet);
  }
}
