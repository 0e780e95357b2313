const PATHS = {
  overview: "M4 4h7v9H4zM13 4h7v5h-7zM13 11h7v9h-7zM4 15h7v5H4z",
  device:
    "M6 3h12a1 1 0 0 1 1 1v16a1 1 0 0 1-1 1H6a1 1 0 0 1-1-1V4a1 1 0 0 1 1-1zM8 7h8v4H8zM9 16h.01M15 16h.01",
  gateway: "M3 13h18v7H3zM7 16.5h.01M11 16.5h.01M17 13V9M14 6a4 4 0 0 1 6 0",
  tasks: "M4 6l2 2 3-4M4 15l2 2 3-4M12 7h8M12 16h8",
  events: "M6 17V11a6 6 0 0 1 12 0v6l2 1H4zM10 21h4",
  report: "M4 20h16M7 17v-6M12 17V5M17 17V9",
  tools: "M4 7h9M17 7h3M4 17h3M11 17h9M15 5v4M9 15v4",
  letters: "M3 6h18v12H3zM3 7l9 7 9-7",
  rollout: "M12 16V4M7 9l5-5 5 5M5 16v4h14v-4",
  download: "M12 4v12M7 11l5 5 5-5M5 20h14",
  refresh: "M20 12a8 8 0 1 1-2.5-5.8M20 4v5h-5",
  check: "M5 13l4 4L19 7",
  warning: "M12 4l9 16H3zM12 10v4M12 17h.01",
  empty: "M4 13l3-8h10l3 8v6H4zM4 13h5l1 2h4l1-2h5",
  left: "M15 5l-7 7 7 7",
  right: "M9 5l7 7-7 7",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
