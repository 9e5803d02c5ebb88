// What the panels draw with. Everything is set as text, and the page's CSP refuses markup from strings.

export const $ = (id) => document.getElementById(id)

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms))

export function show(element, text, tone = '') {
  // A screen reader would announce the same text again.
  if (element.textContent !== text) element.textContent = text
  element.classList.remove('good', 'bad', 'warn')
  if (tone) element.classList.add(tone)
  return element
}

export function log(list, text, tone) {
  list.append(show(document.createElement('li'), text, tone))
  if (list.children.length > 200) list.firstChild.remove()
  if (!list.matches(':focus')) list.scrollTop = list.scrollHeight // It holds still for a reader.
}

export function notify(text) {
  $('notice').textContent = text
}

// Wraps an action so that its failure is told on the page.
export function reporting(action) {
  return async (event) => {
    notify('')
    try {
      await action(event)
    } catch (error) {
      notify(error.message)
    }
  }
}
