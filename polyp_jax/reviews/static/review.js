import { zoomable } from "./zoom.js";

const one = selector => document.querySelector(selector), all = selector => [...document.querySelectorAll(selector)];
const ARROWS = { arrowleft: [1, 0, "p"], arrowright: [-1, 0, "n"], arrowup: [0, 1], arrowdown: [0, -1] };
const STEP = 80; // pixels that an arrow key pans
let view, sending = false;

// The page moves on only when the server says that the vote is on the disk.
async function send(event) {
  event.preventDefault();
  if (sending) return;
  sending = true;
  const body = new URLSearchParams(new FormData(event.target, event.submitter));
  const reply = await fetch(event.target.action, { method: "POST", body }).then(response => response.json())
    .catch(() => ({ problem: "the review does not answer. Start its command again, and then vote again." }));
  if (reply.next) return location.assign(reply.next);
  one("#problem").textContent = `Your vote was not saved: ${reply.problem}`;
  one("#status").textContent = "";
  sending = false;
}
for (const form of all("form[method=post]")) form.addEventListener("submit", send);

// Leaving while a vote is on its way would hide a failure to save it.
addEventListener("click", event => sending && event.target.closest("a") && event.preventDefault());
addEventListener("pageshow", event => event.persisted && location.reload());

addEventListener("keydown", event => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  let key = event.key.toLowerCase();
  if (key in ARROWS && one(".pictures")) {
    event.preventDefault();
    const [right, down, letter] = ARROWS[key];
    if (view?.isZoomed()) return view.pan(right * STEP, down * STEP);
    key = letter;
  }
  const target = all("[data-key]").find(each => each.dataset.key.split(" ").includes(key));
  if (!event.repeat || target?.id.startsWith("zoom")) target?.click(); // A key that is held down casts one vote.
});

function showOutlines(shown) {
  sessionStorage.outlines = shown ? "shown" : "";
  one("#outline").ariaPressed = shown;
  for (const outline of all(".outline")) {
    outline.hidden = !shown;
    outline.onerror = () => {
      outline.hidden = true;
      one("#problem").textContent = "An outline cannot be read. The terminal says why.";
    };
    if (shown) outline.src = outline.dataset.src;
  }
}

// No vote counts before its pictures are on the screen, except to reject an edit that cannot be shown.
async function showPictures() {
  const pictures = all(".picture");
  await Promise.allSettled(pictures.map(picture => picture.decode()));
  for (const picture of pictures) {
    picture.hidden = !picture.naturalWidth;
    picture.parentElement.querySelector(".unread").hidden = !picture.hidden;
  }
  const readable = pictures.filter(picture => !picture.hidden);
  if (readable.length) {
    view = zoomable(one(".pictures"), readable[0], zoom => (one("#fit output").value = zoom.toFixed(1)));
    for (const [id, factor] of [["#zoom-in", 1.5], ["#zoom-out", 1 / 1.5], ["#fit", 0]]) {
      one(id).addEventListener("click", () => view.magnify(factor));
    }
  }
  for (const button of all(".vote")) button.disabled = readable.length < pictures.length && button.value !== "reject";
  document.body.dataset.ready = "";
}

if (one("#outline")) {
  showOutlines(Boolean(sessionStorage.outlines));
  one("#outline").addEventListener("click", () => showOutlines(!sessionStorage.outlines));
}
if (one(".pictures")) showPictures();
else document.body.dataset.ready = "";
