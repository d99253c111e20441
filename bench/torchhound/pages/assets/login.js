// Opens the page in Airflow's UI, which asks for a login and then comes back to it.
addEventListener("load", () => {
  // Airflow copies a frame's address to its own when the frame has loaded, so wait for that first.
  setTimeout(() => {
    const link = document.querySelector("a");
    const address = link.pathname + link.search + location.hash;
    if (!window.frameElement) return location.replace(address);
    // Following the link would open Airflow inside its own frame.
    parent.history.replaceState(parent.history.state, "", address);
    parent.location.reload();
  });
});

// pages.js has kept what was typed into the form, and will say that it was not sent.
if (sessionStorage.sending) {
  sessionStorage.setItem("unsent", sessionStorage.sending);
  sessionStorage.removeItem("sending");
}
