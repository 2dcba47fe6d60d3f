// Feeds the viewer with a preview's frames as they are made.
import { loadPicture, resetViewer, showClip, startViewer } from "/viewer/viewer.js";
import { $, make } from "./dom.js";
import { middleOfMotion } from "./motion.js";
import { showPreviewed } from "./timeline.js";

const growing = make("span", { id: "growing", className: "side-label", hidden: true }, "Making the preview…");

const FRAMES_TO_SEE_MOTION = 4;
let isWipePlaced = false;

// Once for each clip, and never after the user has taken hold of it.
function placeWipe(pictures) {
  if (isWipePlaced || pictures.length < FRAMES_TO_SEE_MOTION) return;
  isWipePlaced = true;
  $("wipe").value = 100 * Math.max(0.2, Math.min(middleOfMotion(pictures[0], pictures.at(-1)), 0.8));
}

// Covers the viewer, which keeps its last picture underneath.
export function drawCurtain(text, isBusy = true) {
  showClip(null);
  $("curtain").replaceChildren(make("p", {}, text), isBusy ? make("progress", { ariaLabel: text }) : "");
  setCovered(true);
}

function setCovered(isCovered) {
  $("curtain").hidden = !isCovered;
  $("preview").classList.toggle("waiting", isCovered);
  for (const controls of $("viewer").querySelectorAll(".controls, #stage")) controls.inert = isCovered;
  growing.hidden = isCovered;
}

// For another clip. Its thumbnail stands in until the first frame comes.
export async function resetPreview({ width, height, thumbnail } = { width: 16, height: 9 }) {
  document.documentElement.style.setProperty("--aspect", width / height);
  const scale = 256 / Math.max(width, height);
  const screen = Object.assign($("screen"), { width: Math.ceil(width * scale), height: Math.ceil(height * scale) });
  isWipePlaced = false;
  $("wipe").value = 50;
  resetViewer();
  if (thumbnail) screen.getContext("2d").drawImage(await loadPicture(thumbnail), 0, 0, screen.width, screen.height);
}

// Returns the notices that came up on the way.
export async function playPreview(events, signal, onFirstFrame) {
  const tracks = { original: { times: [], pictures: [] }, result: { times: [], pictures: [] } };
  const clip = { tracks, end: 0, isGrowing: true };
  let [from, until, notices] = [null, 0, []];
  for await (const event of events) {
    if (event.size) [clip.width, clip.height] = event.size;
    notices = event.notices ?? notices;
    // An original without a picture is the very frame that the result shows.
    for (const name of ["result", "original"].filter((each) => event[each])) {
      const { time, picture } = event[name];
      tracks[name].pictures.push(picture ? await loadPicture(picture) : tracks.result.pictures.at(-1));
      tracks[name].times.push(time);
      clip.end = Math.max(clip.end, event.end ?? time);
    }
    signal.throwIfAborted();
    if (event.shown) showPreviewed((from ??= event.shown[0]), (until = Math.max(until, event.shown[1])));
    if (!tracks.result.times.length) continue;
    if (!$("curtain").hidden) {
      setCovered(false);
      onFirstFrame();
    }
    placeWipe(tracks.original.pictures);
    showClip(clip);
  }
  if (!tracks.result.times.length)
    drawCurtain("The result has no frame at this moment. Choose another on the timeline.", false);
  clip.isGrowing = false;
  growing.hidden = true;
  return notices;
}

export function startPreview() {
  $("well").append($("curtain"), growing);
  $("wipe").oninput = $("stage").onpointerdown = () => (isWipePlaced = true);
  startViewer({ original: "Original", result: "Result" });
}
