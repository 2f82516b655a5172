// Polls the collector and updates the status page in place. Also marks stale data and filters the jobs.
'use strict';

const POLL_INTERVAL_MILLIS = 2000;
// Exceeds the longest scan: 3 s to list the base directory, plus 3 s to read a user's records.
const REQUEST_TIMEOUT_MILLIS = 8000;

const filterForm = document.getElementById('filter');
const filterInputs = [...filterForm.querySelectorAll('input')];
const iconLink = document.querySelector('link[rel=icon]');
let liveTitle = document.title;
let lastUpdateTime = new Date();

function formatTime(time) {
  const isToday = time.toDateString() === new Date().toDateString();
  return isToday ? time.toLocaleTimeString() : time.toLocaleString();
}

function showLocalTimes(page) {
  for (const time of page.querySelectorAll('time')) time.textContent = formatTime(new Date(time.dateTime));
}

// Hides the items that do not match the filter inputs. page is the current document or a newly fetched one.
function applyFilter(page) {
  for (const item of page.querySelectorAll('[data-user]')) {
    item.hidden = !filterInputs.every(
      (field) => item.dataset[field.name].toLowerCase().includes(field.value.trim().toLowerCase()));
  }
  for (const section of page.querySelectorAll('.section')) section.hidden = !section.querySelector('[data-user]:not([hidden])');
  const jobCount = page.querySelectorAll('.job').length;
  const visibleCount = page.querySelectorAll('.job:not([hidden])').length;
  setText(filterForm.querySelector('output'), visibleCount < jobCount ? `Showing ${visibleCount} of ${jobCount}` : '');
  filterForm.hidden = jobCount === 0 && filterInputs.every((field) => !field.value);
}

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Replaces only the range of a text node that differs from text, which preserves a selection outside that range.
function patchText(node, text) {
  const oldText = node.data;
  const minLength = Math.min(oldText.length, text.length);
  let prefixLength = 0;
  let suffixLength = 0;
  while (prefixLength < minLength && oldText[prefixLength] === text[prefixLength]) prefixLength++;
  while (suffixLength < minLength - prefixLength
      && oldText[oldText.length - 1 - suffixLength] === text[text.length - 1 - suffixLength]) suffixLength++;
  node.replaceData(
    prefixLength, oldText.length - prefixLength - suffixLength, text.slice(prefixLength, text.length - suffixLength));
}

// Returns the child nodes of parent, keyed by node name, data-key and occurrence number.
function getChildrenByKey(parent) {
  const children = new Map();
  const keyCounts = new Map();
  for (const child of parent.childNodes) {
    const key = `${child.nodeName} ${child.dataset?.key ?? ''}`;
    keyCounts.set(key, (keyCounts.get(key) ?? 0) + 1);
    children.set(`${keyCounts.get(key)} ${key}`, child);
  }
  return children;
}

// Updates node to equal newNode, and reuses each child whose key is present in both.
function patchNode(node, newNode) {
  if (node.isEqualNode(newNode)) return;
  if (node.nodeType === Node.TEXT_NODE) return patchText(node, newNode.data);
  for (const name of node.getAttributeNames()) if (!newNode.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of newNode.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);

  const oldChildren = getChildrenByKey(node);
  const newChildren = getChildrenByKey(newNode);
  for (const [key, child] of oldChildren) if (!newChildren.has(key)) child.remove();
  let nextChild = node.firstChild;
  for (const [key, child] of newChildren) {
    const oldChild = oldChildren.get(key);
    if (oldChild) patchNode(oldChild, child);
    if (oldChild && oldChild === nextChild) nextChild = nextChild.nextSibling;
    else node.insertBefore(oldChild ?? child, nextChild);
  }
}

// Shows whether the data is live or stale. failure describes the last refresh error, or is null after a success.
function showConnectionStatus(failure) {
  const errorBanner = document.getElementById('connection-error');
  const updateLabel = document.getElementById('last-updated');
  document.body.classList.toggle('stale', failure !== null);
  updateLabel.classList.toggle('live', failure === null);
  setText(updateLabel, `${failure === null ? 'Live, updated' : 'Stale data from'} ${formatTime(lastUpdateTime)}`);
  errorBanner.hidden = failure === null;
  setText(errorBanner, errorBanner.hidden ? '' : `The collector ${failure}. This page shows stale data from ${formatTime(lastUpdateTime)}. Retrying…`);
  document.title = errorBanner.hidden ? liveTitle : `Disconnected · ${liveTitle}`;
  if (!errorBanner.hidden) iconLink.href = iconLink.href.replace(/fill='\w+'/, "fill='orange'");
}

// Fetches the page and patches the document. Returns null on success, or else a description of the failure.
async function refreshPage() {
  let response;
  let text;
  try {
    response = await fetch(location.pathname, { cache: 'no-store', signal: AbortSignal.timeout(REQUEST_TIMEOUT_MILLIS) });
    text = await response.text();
  } catch (error) {
    return error.name === 'TypeError' ? 'is unreachable' : 'is unresponsive';
  }
  const page = new DOMParser().parseFromString(text, 'text/html');
  if (!response.ok || !page.getElementById('jobs')) return `did not return the status page (HTTP ${response.status})`;

  showLocalTimes(page);
  applyFilter(page);
  for (const id of ['summary', 'jobs']) patchNode(document.getElementById(id), page.getElementById(id));
  const iconUrl = page.querySelector('link[rel=icon]').getAttribute('href');
  if (iconLink.getAttribute('href') !== iconUrl) iconLink.href = iconUrl;
  liveTitle = page.title;
  lastUpdateTime = new Date();
  return null;
}

async function pollCollector() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MILLIS));
    showConnectionStatus(await refreshPage().catch((error) => `returned a page that cannot be rendered (${error.name})`));
  }
}

filterForm.addEventListener('submit', (event) => event.preventDefault());
filterForm.addEventListener('input', () => {
  const query = new URLSearchParams(filterInputs.filter((field) => field.value).map((field) => [field.name, field.value]));
  history.replaceState(null, '', String(query) ? `?${query}` : location.pathname);
  applyFilter(document);
});

// Uses execCommand, because navigator.clipboard is unavailable on a page that is not served over HTTPS.
document.addEventListener('click', ({ target }) => {
  if (!target.matches('dd button')) return;
  getSelection().selectAllChildren(target.previousElementSibling);
  target.classList.toggle('copied', document.execCommand('copy'));
});

for (const field of filterInputs) field.value = new URLSearchParams(location.search).get(field.name) ?? '';
showLocalTimes(document);
applyFilter(document);
showConnectionStatus(null);
pollCollector();
