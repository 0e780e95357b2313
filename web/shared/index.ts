// All that the two pages share. A page imports this file, and with it the styles.

import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/shell.css";
import "./styles/parts.css";
import "./styles/table.css";

export * from "./api";
export * from "./Chart";
export * from "./Dialog";
export * from "./events";
export * from "./flags";
export * from "./Icon";
export * from "./language";
export * from "./parts";
export * from "./points";
export * from "./poll";
export * from "./router";
export * from "./Shell";
export * from "./states";
export * from "./store";
export * from "./Table";
export * from "./time";
