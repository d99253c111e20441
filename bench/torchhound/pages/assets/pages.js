// Airflow's theme does not reach into a frame, so copy it.
if (window.frameElement) {
  const outer = window.frameElement.ownerDocument.documentElement;
  const follow = () => (document.documentElement.className = outer.classList.contains("dark") ? "dark" : "light");
  new MutationObserver(follow).observe(outer, { attributeFilter: ["class"] });
  follow();
}

// A reload makes a new frame, and the browser forgets the old one's history, so Back would do nothing.
// Links therefore change Airflow's address instead, and Airflow moves the frame to match.
const framePath = window.frameElement && parent.location.pathname.match(/^.*?\/plugin\/torchhound(?=\/|$)/)?.[0];
if (framePath) {
  const overview = new URL("..", document.currentScript.src).pathname;
  const go = (event, url) => {
    if (event.defaultPrevented || url.origin !== location.origin || url.href === location.href) return;
    event.preventDefault();
    // Airflow's own pages replace the frame, rather than open inside it.
    const prefix = url.pathname.startsWith(overview) ? framePath : "";
    parent.history.pushState(parent.history.state, "", prefix + url.pathname + url.search + url.hash);
    parent.dispatchEvent(new PopStateEvent("popstate"));
  };
  addEventListener("click", (event) => {
    const link = event.target.closest("a:any-link:not([download])");
    if (link && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
      go(event, new URL(link.href.baseVal ?? link.href, location.href)); // a chart's links have a baseVal
    }
  });
  addEventListener("submit", (event) => {
    const form = event.target;
    if (form.matches("[method=post]")) return;
    go(event, new URL(`?${new URLSearchParams(new FormData(form))}`, form.action));
  });
}

// What is typed into a form is kept in this tab until the server has taken it, so a login does not lose it.
addEventListener("DOMContentLoaded", () => {
  // The server redirects after a form that it has taken. login.js renames `sending` to `unsent`.
  const { sending, unsent } = sessionStorage;
  if (sending && performance.getEntriesByType("navigation")[0].redirectCount) sessionStorage.removeItem(sending);
  sessionStorage.removeItem("sending");
  sessionStorage.removeItem("unsent");

  for (const form of document.querySelectorAll("form[method=post]")) {
    const all = [...form.querySelectorAll("input[name], select[name], textarea[name]")];
    const fields = all.filter((field) => field.type !== "hidden");
    const names = all.map((field) => (field.type === "hidden" ? `${field.name}=${field.value}` : field.name));
    const key = `torchhound ${new URL(form.getAttribute("action") ?? "", location.href).pathname} ${names}`;
    const property = (field) => (["checkbox", "radio"].includes(field.type) ? "checked" : "value");
    const typed = () => JSON.stringify(fields.map((field) => field[property(field)]));
    form.addEventListener("input", () => sessionStorage.setItem(key, typed()));
    form.addEventListener("submit", () => sessionStorage.setItem("sending", key));

    const draft = sessionStorage.getItem(key) ?? typed();
    if (draft === typed() && key !== unsent) continue;
    JSON.parse(draft).forEach((value, index) => (fields[index][property(fields[index])] = value));
    form.closest("details")?.setAttribute("open", "");
    if (key === unsent) {
      const textContent = "Your login had expired, so this was not sent. Send it again.";
      form.append(Object.assign(document.createElement("p"), { className: "bad", role: "alert", textContent }));
      form.scrollIntoView({ block: "center" });
    }
  }
});

addEventListener("DOMContentLoaded", () => {
  // Static files have no server to search for them.
  const search = new URLSearchParams(location.search).get("q");
  if (search) {
    document.querySelector("input[name=q]").value = search;
    const words = search.toLowerCase().split(/\s+/);
    for (const row of document.querySelectorAll("[data-search]")) {
      row.hidden = !words.every((word) => row.dataset.search.toLowerCase().includes(word));
    }
  }

  // Work in progress redraws itself, but never while someone writes in a form.
  if (document.querySelector("[data-live]")) {
    const isWritten = (input) => input.value !== input.defaultValue || input === document.activeElement;
    setInterval(() => [...document.querySelectorAll("input")].some(isWritten) || location.reload(), 30000);
  }
});
