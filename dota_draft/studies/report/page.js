// MLflow shows this page in a sandboxed frame, which follows no link, not even to a section of its own.
if (window !== top) {
  document.getElementById("beside")?.remove();
  for (const link of document.querySelectorAll("nav a")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      history.pushState(null, "");  // so that Back returns here
      document.querySelector(link.getAttribute("href")).scrollIntoView();
    });
  }
}
