"use strict";

// Frames are still pictures, not videos: two <video> elements cannot be held in step, or stepped a frame at a time.
const element = (id) => document.getElementById(id);
const clip = JSON.parse(element("data").textContent);
const VIEWS = { original: "Original", result: "Result", flow: "Flow", depth: "Depth" };

// Every time at which either side changes.
const stops = [...new Set([...clip.tracks.original.times, ...clip.tracks.result.times])].sort((a, b) => a - b);
const pictures = clip.pictures.map((source) => Object.assign(new Image(), { src: source }));
const context = element("screen").getContext("2d");
let time = stops[0];
let playing = false;
let lastTick = null;

// The last of the rising times that has come.
const indexAt = (times) => Math.max(0, times.findLastIndex((other) => other <= time));

function drawView(name, from, to) {
  const track = clip.tracks[name];
  const picture = pictures[track.pictures[indexAt(track.times)]];
  context.save();
  context.beginPath();
  context.rect(from, 0, to - from, clip.height);
  context.clip();
  if (picture) {
    context.drawImage(picture, 0, 0, clip.width, clip.height);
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
  const views = [element("left").value, element("right").value];
  const wipe = element("wipe").valueAsNumber;
  const split = Math.round((clip.width * wipe) / 100);
  drawView(views[0], 0, split);
  drawView(views[1], split, clip.width);
  element("divider").style.left = `${wipe}%`;
  element("position").value = indexAt(stops);
  element("status").textContent = describePosition();
  element("flow-key").hidden = !views.includes("flow");
  element("depth-key").hidden = !views.includes("depth");
}

function tick(now) {
  if (playing && lastTick !== null) {
    const before = indexAt(stops);
    const elapsed = ((now - lastTick) / 1000) * Number(element("speed").value);
    time = stops[0] + ((time - stops[0] + elapsed) % (clip.end - stops[0]));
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

function dragWipe(event) {
  if (event.buttons !== 1) return;
  const stage = element("stage");
  const { left, width } = stage.getBoundingClientRect();
  stage.setPointerCapture(event.pointerId);
  element("wipe").value = (100 * (event.clientX - left)) / width;
  draw();
}

function onKey(event) {
  const actions = { ArrowLeft: () => step(-1), ArrowRight: () => step(1), " ": () => setPlaying(!playing) };
  // A focused control keeps the keys that it has a use for.
  const isTaken = event.target.matches(event.key === " " ? "button, select" : "#wipe");
  if (actions[event.key] && !isTaken && !(event.altKey || event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    actions[event.key]();
  }
}

function layOut() {
  document.title = `${clip.originalName} · dain compare`;
  document.documentElement.style.setProperty("--aspect", clip.width / clip.height);
  Object.assign(element("screen"), { width: clip.width, height: clip.height });
  element("original-name").textContent = clip.originalName;
  element("result-name").textContent = clip.resultName;
  element("rates").textContent = clip.rates;
  element("flow-text").textContent =
    `Flow to the next original frame. Hue is direction; white is still, and full colour is ${clip.flowScale} pixels.`;
  element("position").max = stops.length - 1;
  for (const [side, chosen] of [["left", "original"], ["right", "result"]]) {
    for (const [name, label] of Object.entries(VIEWS)) element(side).add(new Option(label, name));
    element(side).value = chosen;
  }
}

function start() {
  for (const id of ["left", "right"]) element(id).addEventListener("change", draw);
  element("wipe").addEventListener("input", draw);
  for (const type of ["pointerdown", "pointermove"]) element("stage").addEventListener(type, dragWipe);
  element("position").addEventListener("input", (event) => goTo(event.target.valueAsNumber));
  element("back").addEventListener("click", () => step(-1));
  element("forward").addEventListener("click", () => step(1));
  element("play").addEventListener("click", () => setPlaying(!playing));
  document.addEventListener("keydown", onKey);
  setPlaying(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  draw();
  requestAnimationFrame(tick);
}

layOut();
const loading = pictures.map((picture) => new Promise((onload, onerror) => Object.assign(picture, { onload, onerror })));
Promise.all(loading).then(start, () => {
  element("status").textContent = "This page is damaged: a picture in it cannot be read.";
});
