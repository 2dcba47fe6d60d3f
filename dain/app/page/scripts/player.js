// Plays a finished job. What the browser cannot play itself, the worker converts.
import { call, stream } from "./api.js";
import { $, make } from "./dom.js";
import { duration, sentence } from "./words.js";

const ANIMATION = /\.(gif|webp|a?png)$/i;

const video = (properties) => make("video", { controls: true, autoplay: true, loop: true, ...properties });

function show(node, text) {
  $("player-screen").replaceChildren(node);
  $("player-note").textContent = text;
}

async function playCopy(job, signal) {
  const bar = make("progress", { ariaLabel: "Progress" });
  show(bar, "Browsers cannot play this kind of file, so dain is making a copy to show you…");
  try {
    for await (const event of stream("jobs/playable-copy", { id: job.id }, signal)) {
      bar.value = event.share ?? 1;
      if (!event.video) continue;
      const part = event.isWhole ? "" : ` of its first ${duration(event.seconds)}`;
      show(
        video({ src: event.video }),
        `Browsers cannot play this kind of file, so this is a small, silent copy${part}.`,
      );
    }
  } catch (error) {
    if (!signal.aborted) show("", sentence(error.message, job.output.name));
  }
}

export function play(job) {
  const [src, stop] = [`/api/jobs/${job.id}/result`, new AbortController()];
  const onerror = ({ target }) => target.isConnected && playCopy(job, stop.signal);
  // With a picture that it cannot decode, a browser still plays the sound.
  const onloadeddata = (event) => event.target.videoWidth || onerror(event);
  const media = ANIMATION.test(job.output.name)
    ? make("img", { src, onerror, alt: "The result" })
    : video({ src, onerror, onloadeddata });
  $("player-title").textContent = job.output.name;
  show(media, `It is in ${job.output.folder}`);
  $("player-folder").onclick = () =>
    call("jobs/show", { id: job.id }).catch((error) => ($("player-note").textContent = sentence(error.message)));
  $("player-close").onclick = () => $("player").close();
  $("player").onclose = () => {
    stop.abort();
    show("", "");
  };
  $("player").showModal();
}
