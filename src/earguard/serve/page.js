"use strict";

const apiKeyInput = document.getElementById("api-key"); // Null unless the server requires a key.
const chooseButton = document.getElementById("choose-button");
const dropZone = document.getElementById("drop-zone");
const engineLabel = document.getElementById("engine");
const fileInput = document.getElementById("file-input");
const recordButton = document.getElementById("record-button");
const resultList = document.getElementById("results");
const statusLine = document.getElementById("status");
const transcriptInput = document.getElementById("transcript");

const MAX_BYTES = Number(document.body.dataset.maxBytes);
// The browser's audio processing is disabled because it would alter the signal to be checked.
const MICROPHONE_CONSTRAINTS = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const MICROPHONE_ERRORS = {
  NotAllowedError: "Microphone access is blocked. Allow it in the browser's site settings.",
  NotFoundError: "No microphone was found.",
  NotReadableError: "The microphone could not be opened. Another program may be using it.",
};

const pendingClips = []; // The first one is being checked.
const unsavedRecordings = new Set();
let activeRecorder = null;
let isOpeningMicrophone = false;
let microphoneError = "";

/** Derive the status line from the whole state, so that no activity can erase another's message. */
function renderStatus() {
  const messages = [microphoneError];
  if (isOpeningMicrophone) messages.push("Waiting for the microphone…");
  if (activeRecorder) messages.push("Recording…");
  if (pendingClips.length > 0) messages.push(`Checking ${pendingClips[0].file.name}…`);
  if (pendingClips.length > 1) messages.push(`${pendingClips.length - 1} more queued.`);
  statusLine.textContent = messages.filter(Boolean).join(" ");
  recordButton.textContent = activeRecorder ? "Stop" : "Record";
}

function createElement(tagName, properties) {
  return Object.assign(document.createElement(tagName), properties);
}

function getAuthorizationHeaders() {
  const apiKey = apiKeyInput?.value.trim();
  // A header is a byte string, and the server compares the key as UTF-8.
  return apiKey ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(apiKey))}` } : {};
}

/** Show the error, and keep the clip so that it can be sent again or saved. */
function showError(clip, message) {
  const article = createElement("article", { className: "clip" });
  const retryButton = createElement("button", { textContent: "Retry" });
  const actions = createElement("p", { className: "actions" });
  actions.append(retryButton);
  if (clip.isRecording) {
    const link = createElement("a", { download: clip.file.name, textContent: "Save the recording" });
    link.href = clip.objectUrl ??= URL.createObjectURL(clip.file);
    link.addEventListener("click", () => unsavedRecordings.delete(clip));
    actions.append(" ", link);
  }
  retryButton.addEventListener("click", () => {
    article.remove();
    enqueueClip(clip);
  });
  const badge = createElement("span", { className: "verdict error", textContent: "error" });
  article.append(badge, `${clip.file.name}: ${message}`, actions);
  resultList.prepend(article);
}

async function describeErrorResponse(response) {
  if (response.status === 401) {
    apiKeyInput?.focus();
    return "The API key is missing or wrong. Enter it above, then retry.";
  }
  const content = await response.json().catch(() => null);
  // A reverse proxy responds with its own HTML.
  return content?.error?.message ?? `The server or a proxy responded with HTTP status ${response.status}.`;
}

/** Find the cause of a rejected `fetch`, which the browser does not report. */
async function describeNetworkError(file) {
  const isReadable = await file.slice(0, 1).arrayBuffer().then(() => true, () => false);
  if (!isReadable) return "The file cannot be read. It may be a directory, or may have been moved or changed.";
  const isReachable = await fetch("healthz", { cache: "no-store" }).then(() => true, () => false);
  if (isReachable) return "The connection was interrupted before the result arrived.";
  return `The server at ${location.host} cannot be reached. Check that it is running and that you are online.`;
}

async function checkClip(clip) {
  if (clip.file.size > MAX_BYTES) {
    showError(clip, `The file exceeds the server's limit of ${MAX_BYTES.toLocaleString("en")} bytes.`);
    return;
  }
  const body = new FormData();
  body.append("file", clip.file);
  if (clip.transcript) body.append("transcript", clip.transcript);
  try {
    const response = await fetch("view", { method: "POST", body, headers: getAuthorizationHeaders() });
    if (!response.ok) {
      showError(clip, await describeErrorResponse(response));
      return;
    }
    // The server escapes every value in this HTML fragment.
    resultList.insertAdjacentHTML("afterbegin", await response.text());
    unsavedRecordings.delete(clip);
    if (clip.objectUrl) URL.revokeObjectURL(clip.objectUrl);
  } catch {
    showError(clip, await describeNetworkError(clip.file));
  }
}

async function enqueueClip(clip) {
  pendingClips.push(clip);
  renderStatus();
  if (pendingClips.length > 1) return; // An earlier call is draining the queue.
  while (pendingClips.length > 0) {
    await checkClip(pendingClips[0]);
    pendingClips.shift();
    renderStatus();
  }
}

function createClip(file, isRecording) {
  return { file, isRecording, transcript: transcriptInput.value.trim() };
}

function enqueueFiles(files) {
  microphoneError = "";
  for (const file of files) enqueueClip(createClip(file, false));
}

function recordStream(stream) {
  const recorder = new MediaRecorder(stream);
  // Without a time slice, this fires once: after Stop, or if the microphone is disconnected.
  recorder.addEventListener("dataavailable", ({ data }) => {
    stream.getTracks().forEach((track) => track.stop());
    activeRecorder = null;
    const extension = data.type.match(/^audio\/(\w+)/)?.[1] ?? "webm";
    const clip = createClip(new File([data], `recording.${extension}`), true);
    unsavedRecordings.add(clip);
    enqueueClip(clip);
  });
  recorder.start();
  return recorder;
}

async function startRecording() {
  let stream = null;
  isOpeningMicrophone = true;
  microphoneError = "";
  renderStatus();
  try {
    stream = await navigator.mediaDevices.getUserMedia({ audio: MICROPHONE_CONSTRAINTS });
    activeRecorder = recordStream(stream);
  } catch (error) {
    stream?.getTracks().forEach((track) => track.stop());
    microphoneError = MICROPHONE_ERRORS[error.name] ?? `Cannot record: ${error.message}`;
  } finally {
    isOpeningMicrophone = false;
    renderStatus();
  }
}

function toggleRecording(event) {
  const isRepeatedClick = event.detail > 1;
  if (isOpeningMicrophone || isRepeatedClick) return;
  if (activeRecorder) {
    activeRecorder.stop();
  } else if (navigator.mediaDevices) {
    startRecording();
  } else {
    microphoneError = "Recording requires HTTPS or localhost.";
    renderStatus();
  }
}

function playFromWord(event) {
  const word = event.target.closest("button.word");
  if (!word) return;
  const player = word.closest("article").querySelector("audio");
  document.querySelectorAll("audio").forEach((otherPlayer) => otherPlayer.pause());
  player.currentTime = Number(word.dataset.start);
  player.play().catch(() => {}); // It is rejected if another click pauses the player first.
}

function handleDragEvent(event) {
  if (!event.dataTransfer.types.includes("Files")) return; // Text may be dragged into the transcript.
  event.preventDefault();
  dropZone.classList.toggle("drag-over", event.type === "dragover");
  if (event.type === "drop") enqueueFiles([...event.dataTransfer.files]);
}

/** The page itself is public, and the name can contain an internal address, so it requires the API key. */
async function showEngineName() {
  if (apiKeyInput && !apiKeyInput.value) return;
  const response = await fetch("v1/models", { headers: getAuthorizationHeaders() }).catch(() => null);
  engineLabel.textContent = response?.ok ? `Engine: ${(await response.json()).data[0].id}` : "";
}

recordButton.addEventListener("click", toggleRecording);
chooseButton.addEventListener("click", () => fileInput.click());
resultList.addEventListener("click", playFromWord);
apiKeyInput?.addEventListener("change", showEngineName);
fileInput.addEventListener("change", () => {
  enqueueFiles([...fileInput.files]);
  fileInput.value = ""; // Allows the same file to be selected again.
});
for (const eventType of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(eventType, handleDragEvent);
}
window.addEventListener("beforeunload", (event) => {
  if (activeRecorder || unsavedRecordings.size > 0) event.preventDefault();
});
showEngineName();
