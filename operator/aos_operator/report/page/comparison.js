// The charts of a comparison or a leaderboard.

import { drawDifferences } from "./differences.js";
import { byId, pageData } from "./dom.js";

for (const chart of pageData()) drawDifferences(byId("charts"), chart);
