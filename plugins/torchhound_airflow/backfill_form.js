// Airflow's Backfill form sends a DAG's parameters only if "Override parameters on existing runs" is ticked,
// even for new runs. This ticks that box as the form of `nightly` opens, so that what it shows is what it sends.
const ticked = new WeakSet();

new MutationObserver(() => {
  const parameters = document.querySelector("[name=element_alert_on_backfill]")?.closest("[data-testid=config-form]");
  const isBackfill = parameters?.parentElement.querySelector("[name=max_active_runs]");
  if (!isBackfill || ticked.has(parameters)) return;
  ticked.add(parameters);
  // The box has no name, and its label is translated. It is the last one above the parameters.
  const boxes = [...parameters.parentElement.querySelectorAll(":scope > label input[type=checkbox]")];
  if (boxes.at(-1)?.checked === false) boxes.at(-1).click();
}).observe(document.body, { childList: true, subtree: true });

globalThis.AirflowPlugin = () => null; // Airflow expects a React component
