// A bar or point that has an address leads to its operations.
for (const chart of document.querySelectorAll("[data-figure]")) {
  chart.on("plotly_click", ({ points: [point] }) => {
    const address = point.data.meta?.addresses[point.pointIndex];
    if (address) location.assign(address);
  });
}
