// Keeps the clips and the jobs in step with the server, and so with every other tab.
import { $, make } from "./dom.js";
import { hideBanner, showBanner } from "./notes.js";
import { state, tell } from "./state.js";

const RETRY_MILLISECONDS = 1500;
let source = null;
let retry = null;

const isOffline = () => Boolean($("banner-offline"));

function apply(topic, { changed, removed }, isFirst) {
  const records = state[topic];
  if (isFirst) {
    const present = new Set(changed.map((record) => record.id));
    removed = [...records.keys()].filter((id) => !present.has(id));
  }
  for (const id of removed) records.delete(id);
  // The open clip's options may be newer here than on the server.
  for (const record of changed) if (record.id !== state.clip?.id) records.set(record.id, record);
  return () => (isFirst || changed.length || removed.length) && tell(topic, { changed, removed });
}

function open() {
  let isFirst = true;
  close();
  source = new EventSource("/api/changes");
  source.onmessage = ({ data }) => {
    const news = JSON.parse(data);
    const wasOffline = isOffline();
    hideBanner("offline");
    for (const announce of ["clips", "jobs"].map((topic) => apply(topic, news[topic], isFirst))) announce();
    isFirst = false;
    if (wasOffline) tell("reconnected");
  };
  source.onerror = () => {
    close();
    retry = setTimeout(open, RETRY_MILLISECONDS);
    if (isOffline()) return;
    const advice = "Start it again, and it will carry on where it was. Your queue is safe.";
    showBanner("offline", "bad", [make("strong", {}, "dain is not running"), make("p", {}, advice)], null);
  };
}

function close() {
  source?.close();
  clearTimeout(retry);
}

// A browser allows a server only six connections, so a tab in the background gives its own back.
const followVisibility = () => (document.hidden ? close() : open());

export function connect() {
  document.addEventListener("visibilitychange", followVisibility);
  followVisibility();
}

export function disconnect() {
  document.removeEventListener("visibilitychange", followVisibility);
  close();
}
