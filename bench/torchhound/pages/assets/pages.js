// Airflow's theme does not reach into a frame, so copy it.
if (window.frameElement) {
  const outer = window.frameElement.ownerDocument.documentElement;
  const follow = () => (document.documentElement.className = outer.classList.contains("dark") ? "dark" : "light");
  new MutationObserver(follow).observe(outer, { attributeFilter: ["class"] });
  follow();
}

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
