// The server holds all that matters. This shows its state, and sends answers that name their question.

const POLL = 500; // milliseconds
const GLANCE = 300; // for which a new pair takes no answer, so that a double press cannot label it unseen
const STATUS = {
  training: "Training",
  waiting: "Waiting for you",
  finished: "Finished",
  stopped: "Stopped. Resume the run, and open its new address.",
};
const SAVED = { left: "left is better", right: "right is better", equal: "they are equal", unsure: "you cannot tell" };

const element = (id) => document.getElementById(id);
const buttons = [...document.querySelectorAll("button")];
const pause = (time) => new Promise((done) => setTimeout(done, time));

let state = { status: "training", question: null, last: null };
let shown = null; // the question whose clips are on the screen
let answerable = null; // the same, once they have been there for a glance
let sending = false;
let sent = 0;

const isOver = () => state.status === "finished" || state.status === "stopped";

function draw() {
  if (state.prompt !== undefined) {
    element("prompt").textContent = state.prompt;
    element("count").textContent = `${state.done} done, ${state.left} left`;
    element("progress").max = Math.max(state.done + state.left, 1);
    element("progress").value = state.done;
  }
  if (element("status").textContent !== STATUS[state.status]) element("status").textContent = STATUS[state.status];
  const isAsking = state.question !== null && !isOver();
  element("clips").hidden = !isAsking;
  element("empty").hidden = isAsking;
  element("empty").textContent =
    isOver() || state.left === 0 ? "Your labels are saved. You can close this page." : "More pairs will come as it trains.";
  for (const button of buttons) {
    const isUndo = button.dataset.choice === "undo";
    button.disabled = sending || isOver() || (isUndo ? state.last === null : !isAsking || answerable !== state.question);
  }
  if (isAsking && shown !== state.question) show(state.question);
}

async function show(question) {
  shown = question;
  answerable = null;
  const clips = [element("left"), element("right")];
  clips.forEach((clip, side) => (clip.src = `/clip/${question}/${side}${location.search}`));
  try {
    await Promise.all(clips.map((clip) => clip.decode()));
  } catch {
    if (shown === question) shown = null; // the next poll tries again
    return;
  }
  await pause(GLANCE);
  if (shown === question) answerable = question;
  draw();
}

async function request(path, options) {
  const response = await fetch(path + location.search, options);
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

async function send(choice) {
  const question = choice === "undo" ? state.last : answerable;
  const headers = { "Content-Type": "application/json" };
  sending = true;
  sent += 1;
  draw();
  try {
    state = await request("/answer", { method: "POST", headers, body: JSON.stringify({ question, choice }) });
    element("notice").textContent =
      choice === "undo" ? "The last answer is taken back." : state.saved ? `Saved: ${SAVED[choice]}.` : "That pair had an answer already.";
    if (choice === "undo") await pause(GLANCE);
  } catch {
    element("notice").textContent = "That was not saved: the run did not answer.";
  }
  sending = false;
  draw();
}

async function poll() {
  while (state.status !== "finished") {
    const before = sent;
    try {
      const latest = await request("/state");
      if (sent === before && !sending) state = latest; // else it may be older than an answer
    } catch {
      state.status = "stopped";
    }
    draw();
    await pause(POLL);
  }
}

for (const button of buttons) button.addEventListener("click", () => send(button.dataset.choice));
document.addEventListener("keydown", (event) => {
  const button = buttons.find((found) => found.dataset.key.toLowerCase() === event.key.toLowerCase());
  if (!button || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!event.repeat) button.click();
});
poll();
