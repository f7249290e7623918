// Starts the parts of the page.

import { startEnrol } from "./enrol.js";
import { startOptOuts } from "./erasing.js";
import { startKey } from "./key.js";
import { startModels } from "./models.js";
import { startRecognise } from "./recognise.js";
import { startSpeakerList } from "./speaker-list.js";
import { startSpeaker } from "./speaker.js";
import { startViews } from "./views.js";

// A file dropped beside a card would otherwise replace the page, and the key would be lost.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}

startEnrol();
startRecognise();
startSpeaker(); // before the list, which on a phone can take the focus only once the speaker is closed
startSpeakerList();
startOptOuts();
startModels();
startViews();
startKey();
