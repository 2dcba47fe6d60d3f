// Talks to the app's server. A refusal becomes an Error whose message is meant for the user.
const NO_ANSWER = "dain did not answer. It may have been closed";

const lost = (signal) => (error) => {
  throw signal?.aborted ? error : new Error(NO_ANSWER);
};

async function post(name, body, signal) {
  const options = {
    method: "POST",
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json" },
    signal,
  };
  const response = await fetch(`/api/${name}`, options).catch(lost(signal));
  if (!response.ok) throw refusal(response.status, await response.text());
  return response;
}

const refusal = (status, text) => new Error(status === 400 ? JSON.parse(text).error : text || NO_ANSWER);

export const call = async (name, body = {}, signal) => (await post(name, body, signal)).json();

// The events of a task in the worker. Aborting the signal cancels the task.
export async function* stream(name, body = {}, signal) {
  const reader = (await post(name, body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  const read = () => reader.read().catch(lost(signal));
  let rest = "";
  for (let piece = await read(); !piece.done; piece = await read()) {
    const lines = piece.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const event of lines.map((line) => JSON.parse(line))) {
      signal?.throwIfAborted();
      if (event.error) throw new Error(event.error);
      yield event;
    }
  }
}

// For a task that has only one event.
export async function ask(name, body, signal) {
  const [event] = await Array.fromAsync(stream(name, body, signal));
  if (!event) throw new Error(NO_ANSWER);
  return event;
}

// With XMLHttpRequest, because fetch does not tell how much it has sent.
export function upload(drop, names, file, onProgress, signal) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", `/api/drops/${drop}?${new URLSearchParams(names.map((name) => ["name", name]))}`);
    request.upload.onprogress = (event) => onProgress(event.loaded);
    request.onload = () => (request.status === 200 ? resolve() : reject(refusal(request.status, request.responseText)));
    request.onerror = request.onabort = () => reject(new Error(`${file.name} could not be copied; try Choose files`));
    signal.onabort = () => request.abort();
    request.send(file);
  });
}
