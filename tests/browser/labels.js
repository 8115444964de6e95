// Lists the page's labels that collide, are cut off, or break in the middle of a short word.
() => {
  scrollTo(0, 0); // A heading that sticks to the window covers rows on purpose.
  const faults = [];
  const boxesOf = (node, from = 0, to = node.length) => {
    const range = new Range();
    range.setStart(node, from);
    range.setEnd(node, to);
    return [...range.getClientRects()].filter((it) => it.width && it.height);
  };
  const overlap = (a, b) =>
    Math.min(a.right, b.right) - Math.max(a.left, b.left) > 0.5 &&
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
  const isOutside = (box, frame) =>
    box.left < frame.left - 1 || box.right > frame.right + 1 || box.top < frame.top - 1 ||
    box.bottom > frame.bottom + 1;

  for (const part of document.querySelectorAll(".js-plotly-plot, table, dl, ul.legend")) {
    const [walker, labels] = [document.createTreeWalker(part, NodeFilter.SHOW_TEXT), []];
    for (let node; (node = walker.nextNode());) {
      const text = node.data.trim();
      const frame = (node.parentElement.closest("th, td, dt, dd") ?? part).getBoundingClientRect();
      for (const box of text ? boxesOf(node) : []) {
        if (isOutside(box, frame)) faults.push(`"${text}" is cut off`);
        const other = labels.find((it) => it.node !== node && overlap(it.box, box));
        if (other) faults.push(`"${text}" collides with "${other.node.data}"`);
        labels.push({ node, box });
      }
      const isShortCell = text.length <= 24 && node.parentElement.matches("td");
      const isHeading = node.parentElement.closest(".scroll thead");
      const unbroken = isShortCell ? /\S.*/g : isHeading ? /\S+/g : /(?<!\w)\w{2,20}(?!\w)/g;
      for (const word of node.data.matchAll(unbroken)) {
        const lines = new Set(boxesOf(node, word.index, word.index + word[0].length).map((it) => it.top));
        if (lines.size > 1) faults.push(`"${word[0]}" is broken`);
      }
    }
  }
  for (const it of document.querySelectorAll(".scroll:not(:has(#grid)), figure")) {
    if (it.scrollWidth > it.clientWidth + 1) faults.push(`"${it.textContent.trim().slice(0, 60)}" is too wide`);
  }
  return [...new Set(faults)];
};
