// The queue: a row for each job, and the totals above them.
import { call } from "./api.js";
import { $, button, icon, make, setText } from "./dom.js";
import { errorNote, noticeList } from "./notes.js";
import { play } from "./player.js";
import { on, state } from "./state.js";
import { duration, fileSize, joined, number, roughly, shortPath } from "./words.js";

const PHASES = {
  starting: "Starting…",
  scanning: "Reading the file…",
  loading: "Getting ready…",
  joining: "Putting the parts together…",
  checking: "Checking the result…",
  publishing: "Saving…",
};
const rows = new Map();

const jobsThatAre = (...states) => [...state.jobs.values()].filter((job) => states.includes(job.state));
const act = (action, jobs, more = {}) => call(`jobs/${action}`, { ids: jobs.map((job) => job.id), ...more });
const shareOf = ({ progress }) =>
  progress?.frames_done && progress.frames_total ? Math.min(1, progress.frames_done / progress.frames_total) : null;
const percentOf = (job) => `${Math.floor(100 * shareOf(job))}%`;

function statusOf(job) {
  const { progress, result } = job;
  if (job.state === "waiting") return "Waiting for its turn";
  if (job.state === "failed") return "This one did not work";
  if (job.state === "cancelled") return shareOf(job) ? `Cancelled at ${percentOf(job)}` : "Cancelled";
  if (job.state === "done") {
    const verb = result.segments_resumed ? "Resumed, and done" : "Done";
    return joined(
      `${verb} in ${duration(Math.ceil(result.elapsed_seconds))}`,
      fileSize(result.bytes),
      `in ${shortPath(job.output.folder)}`,
    );
  }
  if (progress?.phase !== "rendering") return PHASES[progress?.phase] ?? PHASES.starting;
  const left = progress.seconds_left !== null && `${roughly(progress.seconds_left)} left`;
  return joined(percentOf(job), `frame ${number(progress.frames_done)} of ${number(progress.frames_total)}`, left);
}

function buttonsOf(job) {
  const remove = (label, title) =>
    Object.assign(
      button(label, () => act("remove", [job]), "quiet"),
      { title },
    );
  const discard = () => remove("Discard", "Removes the job and its unfinished parts. Your original stays.");
  const resume = (label) => button(label, () => act("resume", [job]));
  return {
    waiting: () => [button("Cancel", () => act("cancel", [job]), "quiet")],
    running: () => [button("Cancel", () => act("cancel", [job]))],
    cancelled: () => [resume("Resume"), discard()],
    failed: () => [resume("Try again"), discard()],
    done: () => [
      button("Play", () => play(job), "tinted"),
      button("Show in folder", () => call("jobs/show", { id: job.id })),
      remove("Clear", "Takes it off this list. The result stays in its folder."),
    ],
  }[job.state]();
}

function newRow(job) {
  const parts = {
    sign: make("span", { className: "sign" }),
    name: make("h2", { id: `job-${job.id}` }),
    status: make("p", { className: "status" }),
    actions: make("div", { className: "actions", role: "group" }),
    bar: make("progress", { ariaLabel: "Progress" }),
    remarks: make("div", { className: "remarks" }),
  };
  parts.actions.setAttribute("aria-labelledby", parts.name.id);
  const row = make(
    "li",
    {},
    parts.sign,
    make("div", {}, parts.name, parts.status),
    parts.actions,
    parts.bar,
    parts.remarks,
  );
  rows.set(job.id, { row, ...parts, shown: {} });
  $("jobs").append(row);
  return rows.get(job.id);
}

// Only what has changed is made anew, so that a button stays under the pointer and keeps the focus.
function showJob(job) {
  const { row, sign, name, status, actions, bar, remarks, shown } = rows.get(job.id) ?? newRow(job);
  setText(name, job.output.name);
  setText(status, statusOf(job));
  if (shown.state !== job.state) {
    const hadFocus = actions.contains(document.activeElement);
    row.className = `job ${(shown.state = job.state)}`;
    sign.replaceChildren(icon(job.state));
    actions.replaceChildren(...buttonsOf(job));
    if (hadFocus) actions.firstChild.focus();
  }
  bar.hidden = !(job.state === "running" || (job.state === "cancelled" && shareOf(job)));
  if (shareOf(job)) bar.value = shareOf(job);
  else bar.removeAttribute("value");
  if (shown.remarks !== (shown.remarks = JSON.stringify([job.error, job.notices]))) {
    const turnOn = (option) => act("resume", [job], { options: { [option]: true } });
    remarks.replaceChildren(
      ...[
        job.error && errorNote(job.error, job.name, { turnOn }),
        job.notices.length && noticeList(job.notices, job.name),
      ].filter(Boolean),
    );
  }
}

function showTotals() {
  const count = (name) => jobsThatAre(name).length;
  const unfinished = count("running") + count("waiting");
  const totals = ["running", "waiting", "done", "failed", "cancelled"].map(
    (name) => count(name) && `${number(count(name))} ${name}`,
  );
  setText($("queue-status"), joined(...totals, unfinished && "it carries on if you close this tab"));
  Object.assign($("queue-badge"), { hidden: !unfinished, textContent: number(unfinished) });
  $("no-jobs").hidden = state.jobs.size > 0;
  $("cancel-all").hidden = unfinished < 2;
  $("resume-all").hidden = count("cancelled") < 2;
  $("clear-done").hidden = count("done") < 2;
}

function update({ changed, removed }) {
  for (const id of removed) {
    if (rows.get(id)?.row.contains(document.activeElement)) $("queue-title").focus();
    rows.get(id)?.row.remove();
    rows.delete(id);
  }
  const added = changed.filter((job) => !rows.has(job.id));
  changed.forEach(showJob);
  rows
    .get(added.find((job) => ["running", "waiting"].includes(job.state))?.id)
    ?.row.scrollIntoView({ block: "nearest" });
  showTotals();
}

export function startQueue() {
  on("jobs", update);
  $("cancel-all").onclick = () => act("cancel", jobsThatAre("waiting", "running"));
  $("resume-all").onclick = () => act("resume", jobsThatAre("cancelled"));
  $("clear-done").onclick = () => act("remove", jobsThatAre("done"));
}
