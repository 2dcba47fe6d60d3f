// Plays two views of a clip in step, with a wipe, zoom and single frames. It drives the markup in viewer.html.
// Frames are still pictures, not videos: two <video> elements cannot be held in step, or stepped a frame at a time.
const element = (id) => document.getElementById(id);
const context = element("screen").getContext("2d");

// { width, height, end, isGrowing, tracks }. Each track has rising `times`, and the `pictures` that show from then.
let clip = null;
// Every time at which either side changes.
let stops = [];
let time = 0;
let playing = false;
let lastTick = null;
// The top left corner of what both sides show, in shares of the picture's width and height.
let corner = [0, 0];
let magnified = 1;
let drag = null;

const isBeside = () => element("layout").value === "beside";

// The last of the rising times that has come.
const indexAt = (times) => Math.max(0, times.findLastIndex((other) => other <= time));

// Fills the canvas between `from` and `to` with that part of a view whose left edge is at `left`.
function drawView(name, left, from, to) {
  const track = clip.tracks[name];
  const picture = track.pictures[indexAt(track.times)];
  context.save();
  context.beginPath();
  context.rect(from, 0, to - from, clip.height);
  context.clip();
  if (picture) {
    const [width, height] = [clip.width * magnified, clip.height * magnified];
    // Smoothing would hide the very pixels that one zooms in on. Flow and depth are smaller than the picture anyway.
    context.imageSmoothingEnabled = magnified < 2 || picture.width < clip.width;
    context.drawImage(picture, left - corner[0] * width, -corner[1] * height, width, height);
  } else {
    context.fillStyle = "#24282f";
    context.fillRect(0, 0, clip.width, clip.height);
    context.fillStyle = "#a9afb8";
    context.font = `${clip.width / 50}px system-ui, sans-serif`;
    context.textAlign = "center";
    context.fillText("No motion: the shot ends here", (from + to) / 2, clip.height / 2);
  }
  context.restore();
}

function describePosition() {
  const { original, result } = clip.tracks;
  const [originalIndex, resultIndex] = [indexAt(original.times), indexAt(result.times)];
  const isNew = !original.times.includes(result.times[resultIndex]);
  return [
    `${stops[indexAt(stops)].toFixed(3)} s`,
    `original frame ${originalIndex + 1} of ${original.times.length}`,
    `result frame ${resultIndex + 1} of ${result.times.length}${isNew ? " (new)" : ""}`,
  ].join(" · ");
}

function draw() {
  if (!clip) return;
  const views = [element("left").value, element("right").value];
  const wipe = isBeside() ? 50 : element("wipe").valueAsNumber;
  const { width } = element("screen");
  const split = Math.round((width * wipe) / 100);
  drawView(views[0], 0, 0, split);
  drawView(views[1], width - clip.width, split, width);
  element("divider").style.left = `${wipe}%`;
  element("position").value = indexAt(stops);
  element("status").textContent = describePosition();
  for (const side of ["left", "right"]) element(`${side}-label`).textContent = element(side).selectedOptions[0].text;
}

function tick(now) {
  if (clip && playing && lastTick !== null) {
    const before = indexAt(stops);
    const elapsed = ((now - lastTick) / 1000) * Number(element("speed").value);
    // A clip that is still being made waits on its newest frame, because a loop of a few frames would flicker.
    if (clip.isGrowing) time = Math.min(time + elapsed, stops.at(-1));
    else time = stops[0] + ((time - stops[0] + elapsed) % (clip.end - stops[0]));
    if (indexAt(stops) !== before) draw();
  }
  lastTick = now;
  requestAnimationFrame(tick);
}

function setPlaying(value) {
  playing = value;
  element("play").textContent = playing ? "Pause" : "Play";
}

function goTo(index) {
  setPlaying(false);
  time = stops[(index + stops.length) % stops.length];
  draw();
}

const step = (count) => goTo(indexAt(stops) + count);

function arrange() {
  if (!clip) return;
  const width = clip.width * (isBeside() ? 2 : 1);
  document.documentElement.style.setProperty("--aspect", width / clip.height);
  Object.assign(element("screen"), { width, height: clip.height });
  element("stage").classList.toggle("beside", isBeside());
  element("wipe").hidden = isBeside();
}

function setLayout(name) {
  element("layout").value = name;
  arrange();
  draw();
}

// Where the pointer is, in shares of one view's width and height. In the right one of two, it is beyond 1.
function placeOf(event) {
  const { left, top, width, height } = element("stage").getBoundingClientRect();
  return [((event.clientX - left) / width) * (isBeside() ? 2 : 1), (event.clientY - top) / height];
}

const pointAt = (place) => place.map((share, axis) => corner[axis] + share / magnified);

// Brings a point of the picture to a place in the view, as far as the picture's edges allow.
function moveTo(point, place) {
  corner = point.map((share, axis) => Math.min(Math.max(share - place[axis] / magnified, 0), 1 - 1 / magnified));
  draw();
}

// To 2 to the power of `level`. What lies at `place` stays there.
function zoomTo(level, place = [0.5, 0.5]) {
  const point = pointAt(place);
  element("zoom").value = level;
  magnified = 2 ** element("zoom").valueAsNumber;
  element("whole").textContent = `${Number(magnified.toFixed(1))}×`;
  element("stage").classList.toggle("zoomed", magnified > 1);
  moveTo(point, place);
}

const zoomBy = (levels, place) => zoomTo(element("zoom").valueAsNumber + levels, place);

function onWheel(event) {
  if (magnified === 1 && event.deltaY >= 0) return; // The page scrolls.
  event.preventDefault();
  const [across, down] = placeOf(event);
  const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : 40 * event.deltaY;
  zoomBy(-pixels / 240, [across % 1, down]);
}

function startDrag(event) {
  if (event.button !== 0) return;
  const point = pointAt(placeOf(event));
  const movesWipe = !isBeside() && (magnified === 1 || event.target === element("divider"));
  drag = movesWipe ? dragWipe : (move) => moveTo(point, placeOf(move));
  element("stage").setPointerCapture(event.pointerId);
  drag(event);
}

function dragWipe(event) {
  element("wipe").value = 100 * placeOf(event)[0];
  draw();
}

function onKey(event) {
  const actions = {
    ArrowLeft: () => step(-1),
    ArrowRight: () => step(1),
    " ": () => setPlaying(!playing),
    "+": () => zoomBy(1),
    "=": () => zoomBy(1),
    "-": () => zoomBy(-1),
    0: () => zoomTo(0),
    s: () => setLayout(isBeside() ? "wipe" : "beside"),
  };
  // A focused control keeps the keys that it has a use for.
  const takers = { " ": "button, select", ArrowLeft: "#wipe, #zoom", ArrowRight: "#wipe, #zoom" }[event.key];
  const isTaken = takers && event.target.matches(takers);
  const isOurs = clip && (event.target === document.body || element("viewer").contains(event.target));
  if (actions[event.key] && isOurs && !isTaken && !(event.altKey || event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    actions[event.key]();
  }
}

export function loadPicture(source) {
  return new Promise((resolve, onerror) => {
    const picture = Object.assign(new Image(), { onload: () => resolve(picture), onerror, src: source });
  });
}

// Call it again as a growing clip gets more frames. With null, the viewer rests.
export function showClip(next) {
  const isNew = next !== clip;
  clip = next;
  if (!clip) return;
  stops = [...new Set([...clip.tracks.original.times, ...clip.tracks.result.times])].sort((a, b) => a - b);
  element("position").max = stops.length - 1;
  if (isNew) {
    time = stops[0];
    arrange();
  }
  draw();
}

// Shows the whole picture, and plays unless the user has asked their system for less motion.
export function resetViewer() {
  zoomTo(0);
  setPlaying(!matchMedia("(prefers-reduced-motion: reduce)").matches);
}

// `views` has a label for each track.
export function startViewer(views) {
  for (const [side, chosen] of [["left", "original"], ["right", "result"]]) {
    for (const [name, label] of Object.entries(views)) element(side).add(new Option(label, name));
    element(side).value = chosen;
    element(side).addEventListener("change", draw);
  }
  element("wipe").addEventListener("input", draw);
  element("layout").addEventListener("change", (event) => setLayout(event.target.value));
  element("zoom").addEventListener("input", (event) => zoomTo(event.target.valueAsNumber));
  element("whole").addEventListener("click", () => zoomTo(0));
  element("stage").addEventListener("wheel", onWheel, { passive: false });
  element("stage").addEventListener("pointerdown", startDrag);
  element("stage").addEventListener("pointermove", (event) => drag?.(event));
  element("stage").addEventListener("lostpointercapture", () => (drag = null));
  element("position").addEventListener("input", (event) => goTo(event.target.valueAsNumber));
  element("back").addEventListener("click", () => step(-1));
  element("forward").addEventListener("click", () => step(1));
  element("play").addEventListener("click", () => setPlaying(!playing));
  document.addEventListener("keydown", onKey);
  resetViewer();
  requestAnimationFrame(tick);
}
