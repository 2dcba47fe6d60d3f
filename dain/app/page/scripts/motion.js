// Finds where a picture moves, because a wipe shows nothing unless it lies there.
const [COLUMNS, ROWS] = [64, 36];

function shrink(picture) {
  const context = new OffscreenCanvas(COLUMNS, ROWS).getContext("2d");
  context.drawImage(picture, 0, 0, COLUMNS, ROWS);
  return context.getImageData(0, 0, COLUMNS, ROWS).data;
}

// The share of the width that has half of the change between the pictures on each side. 0.5 if they are equal.
export function middleOfMotion(first, second) {
  const [before, after] = [first, second].map(shrink);
  const change = new Array(COLUMNS).fill(0);
  before.forEach((value, index) => (change[(index >> 2) % COLUMNS] += (value - after[index]) ** 2));
  let rest = change.reduce((sum, each) => sum + each) / 2;
  return rest ? (change.findIndex((each) => (rest -= each) <= 0) + 0.5) / COLUMNS : 0.5;
}
