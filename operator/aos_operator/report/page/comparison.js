// The charts of a comparison or a leaderboard.

import { addCurves } from "./curves.js";
import { drawDifferences } from "./differences.js";
import { byId, pageData } from "./dom.js";

/** @import { ComparisonData } from "./types.d.ts" */

/** @type {ComparisonData} */
const DATA = pageData();

if (byId("curves")) addCurves(byId("curves"), DATA.curves);
for (const chart of DATA.differences) drawDifferences(byId("charts"), chart);
