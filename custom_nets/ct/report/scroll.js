const stack = document.getElementById("stack"),
  slider = document.getElementById("slider");
const slices = [...stack.children];
function show(index) {
  slider.value = index;
  slices.forEach((slice, at) => {
    slice.hidden = at !== slider.valueAsNumber;
  });
}
slider.addEventListener("input", () => show(slider.valueAsNumber));
stack.addEventListener(
  "wheel",
  (event) => {
    const before = slider.valueAsNumber;
    show(before + Math.sign(event.deltaY));
    if (slider.valueAsNumber !== before) event.preventDefault();
  },
  { passive: false },
);
show(slider.valueAsNumber);
