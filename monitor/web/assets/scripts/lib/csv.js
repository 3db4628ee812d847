// Saving a table as CSV.

function saveCsv(name, rows) {
  const text = rows.map((row) => `${row.map(csvCell).join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), MINUTE);
}

/** A spreadsheet runs text that starts like a formula, even in quotes; an apostrophe keeps it text. */
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${/^\s*[=+\-@]|^[\t\r\n]/.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}
