// How a page asks for the screen to change. main.js listens.

export const screen = new EventTarget();

export const redraw = () => screen.dispatchEvent(new Event('redraw'));
export const refresh = () => screen.dispatchEvent(new Event('refresh'));

let toastTimer;

// announce says what has just happened, to the eye and to a screen reader.
export function announce(message) {
  const toast = document.getElementById('toast');
  toast.textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), 4000);
}
