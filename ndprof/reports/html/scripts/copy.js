// Copies a patch from its download link, which holds its tabs and line ends as they are.
function copy(text) {
  // Unlike `navigator.clipboard`, this also works in a notebook's frame and over plain HTTP.
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const worked = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return worked;
}

for (const button of document.querySelectorAll(".patch .copy")) {
  const [status, link] = button.parentElement.querySelectorAll("output, [download]");
  button.addEventListener("click", () => {
    const bytes = Uint8Array.from(atob(link.href.split(",")[1]), (byte) => byte.charCodeAt(0));
    status.value = copy(new TextDecoder().decode(bytes)) ? "Copied" : "Not copied; use Download";
  });
  button.addEventListener("blur", () => status.replaceChildren());
}
