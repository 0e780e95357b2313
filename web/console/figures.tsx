import { Amount, type Figure } from "../shared";

/** With commas between the thousands, and every digit that it came with. */
export const grouped = (figure: Figure): string =>
  String(figure).replace(/^-?\d+(?=\.|$)/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));

export const Quantity = ({ value, unit }: { value: Figure | null; unit?: string | null }) =>
  value === null ? <>–</> : <Amount value={grouped(value)} unit={unit} />;
