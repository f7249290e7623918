// How one part of the page tells the others that what they show is out of date.
//
//   role         the key, or what it may do, has changed
//   key-refused  the service answered 401
//   view         another view or speaker is shown: {view, speakerId}
//   listening    a card has begun to record or to send: the card
//   changed      a speaker was enrolled or edited: their id
//   tried        a voice was judged, which can lock or move a speaker
//   erased       a speaker is gone: their id
//   models       the list of models has been read
//   unmoved-wanted  the user asks who is still on a former model

const bus = new EventTarget();

export const announce = (topic, detail) => bus.dispatchEvent(new CustomEvent(topic, { detail }));

export function on(topics, listener) {
  for (const topic of topics.split(" ")) bus.addEventListener(topic, ({ detail }) => listener(detail));
}
