// Sorts, filters, searches and paginates each long table. MLflow's frame allows scripts, but no storage, forms or requests.
const MAX_MENU_OPTION_COUNT = 500; // a column with more distinct values gets a text input
const compareText = new Intl.Collator("en", { numeric: true }).compare;
const formatCount = count => count.toLocaleString("en");

function addElement(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function formatValue(value, type) {
  if (value === null || type === "text" || type === "integer") return value ?? "";
  if (type === "p_value" && value > 0 && value < 1e-3) return value.toExponential(1);
  return value.toFixed(Math.abs(value) < 10 ? 4 : 1);
}

// Returns a predicate for "0.5" (meaning >=0.5), "<0.5" or ">=0.2 <0.5", and null for any other text.
function parseNumericFilter(text) {
  const pattern = /\s*(<=|>=|<|>|=)?\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*/gi;
  if (text.replace(pattern, "")) return null;
  const bounds = [...text.matchAll(pattern)].map(([, operator, limit]) => [operator ?? ">=", Number(limit)]);
  return value => value !== null && bounds.every(([operator, limit]) => operator.includes(value < limit ? "<" : value > limit ? ">" : "="));
}

// Adds the column's filter control to `parent`. Returns a function that gives its current predicate, or null.
function addFilter(parent, column) {
  const ariaLabel = `Filter by ${column.name}`;
  if (column.type !== "text") {
    const input = addElement(parent, "input", { ariaLabel, placeholder: "> or <", title: "Such as >0.5, or >0.2 <0.5" });
    return () => {
      const predicate = parseNumericFilter(input.value.trim());
      input.setCustomValidity(predicate ? "" : input.title);
      return input.value.trim() ? predicate : null;
    };
  }
  const options = [...new Set(column.values)].filter(value => value !== "");
  if (options.length > MAX_MENU_OPTION_COUNT) {
    const input = addElement(parent, "input", { ariaLabel, placeholder: "contains" });
    return () => input.value ? value => value.toLowerCase().includes(input.value.toLowerCase()) : null;
  }
  const menu = addElement(parent, "select", { ariaLabel });
  menu.append(new Option("all", ""), ...options.sort(compareText).map(value => new Option(value, value)));
  return () => menu.value ? value => value === menu.value : null;
}

function initialiseTable(root) {
  const select = selector => root.querySelector(selector);
  const { columns, noun, search, absentNames, keywords } = JSON.parse(select("script").textContent);
  const allRows = columns[0].values.map((_, row) => row);
  const nameColumns = columns.filter(column => search.includes(column.name));
  const rowNames = allRows.map(row => nameColumns.map(column => String(column.values[row]).toLowerCase()));
  const rowTerms = allRows.map(row => [...rowNames[row], ...(keywords[row] ?? []).map(keyword => String(keyword).toLowerCase())]);
  const knownTerms = new Set(rowTerms.flat());
  const absenceMessages = new Map(
    Object.entries(absentNames).flatMap(([message, names]) => names.map(name => [String(name).toLowerCase(), message])),
  );
  let sortedRows = allRows, pageStart = 0;

  const filters = columns.map(column => {
    const className = column.type === "text" ? "" : "number";
    const header = addElement(select("thead tr"), "th", { className });
    addElement(header, "button", { type: "button", textContent: column.name });
    header.onclick = () => sortRows(column, header);
    const filterCell = addElement(select(".filters"), "td", { className });
    const isIdentifier = nameColumns.includes(column) && new Set(column.values).size > allRows.length / 2;
    return isIdentifier ? () => null : addFilter(filterCell, column);
  });

  function sortRows({ values, type }, header) {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    const compare = type === "text" ? compareText : (a, b) => a - b;
    const isEmpty = row => values[row] === null || values[row] === "";
    for (const sibling of header.parentNode.children) sibling.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    sortedRows = allRows.toSorted((a, b) => isEmpty(a) - isEmpty(b) || sign * compare(values[a], values[b]));
    renderPage(0);
  }

  // A single term matches every name that contains it, exact matches first. In a list, a known term matches exactly.
  function searchRows() {
    const text = select("[type=search]").value.trim();
    if (!text) return { rows: sortedRows, messages: [] };
    const containsTerm = (row, term) => rowNames[row].some(name => name.includes(term));
    const isSingleTerm = knownTerms.has(text.toLowerCase()) || allRows.some(row => containsTerm(row, text.toLowerCase()));
    const inputTerms = isSingleTerm ? [text] : text.split(/[\s,;]+/).filter(Boolean);
    const terms = inputTerms.map(term => term.toLowerCase()), termSet = new Set(terms);
    const substrings = terms.filter(term => terms.length === 1 || !(knownTerms.has(term) || absenceMessages.has(term)));
    const isExactMatch = row => rowTerms[row].some(term => termSet.has(term));
    const rows = sortedRows.filter(row => isExactMatch(row) || substrings.some(term => containsTerm(row, term)));
    const messages = terms.flatMap((term, index) => {
      if (knownTerms.has(term)) return [];
      if (absenceMessages.has(term)) return [`${inputTerms[index]} ${absenceMessages.get(term)}`];
      return rows.some(row => containsTerm(row, term)) ? [] : [`No ${noun} here is called ${inputTerms[index]}.`];
    });
    return { rows: rows.sort((a, b) => isExactMatch(b) - isExactMatch(a)), messages };
  }

  const getPageSize = () => Number(select(".size").value);

  function renderRows(start, rowCount) {
    const predicates = filters.map(getPredicate => getPredicate());
    const { rows, messages } = searchRows();
    const matches = rows.filter(row => predicates.every((predicate, index) => !predicate || predicate(columns[index].values[row])));
    const visibleRows = matches.slice(start, start + rowCount), body = document.createElement("tbody");
    for (const row of visibleRows) {
      const rowElement = addElement(body, "tr");
      for (const { values, type } of columns) {
        addElement(rowElement, "td", { textContent: formatValue(values[row], type), className: type === "text" ? "" : "number" });
      }
    }
    select("tbody").replaceWith(body);
    select(".previous").disabled = start === 0;
    select(".next").disabled = start + rowCount >= matches.length;
    const total = formatCount(matches.length) + (matches.length < allRows.length ? ` that match, among ${formatCount(allRows.length)}` : "");
    if (visibleRows.length) messages.push(`Rows ${formatCount(start + 1)} to ${formatCount(start + visibleRows.length)} of ${total}.`);
    else if (rows.length) messages.push("No row passes the filters.");
    select("[role=status]").textContent = messages.join(" ");
  }

  function renderPage(start) {
    pageStart = start;
    renderRows(start, getPageSize());
  }

  const renderForMedium = isPrint => isPrint ? renderRows(0, Infinity) : renderPage(pageStart);
  addEventListener("beforeprint", () => renderForMedium(true));
  addEventListener("afterprint", () => renderForMedium(false));
  matchMedia("print").onchange = event => renderForMedium(event.matches);
  root.oninput = () => renderPage(0);
  select(".previous").onclick = () => renderPage(pageStart - getPageSize());
  select(".next").onclick = () => renderPage(pageStart + getPageSize());
  renderPage(0);
}

document.querySelectorAll(".long-table").forEach(initialiseTable);
