import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { t } from "./language";
import { Problem } from "./parts";
import { useAction } from "./poll";

interface DialogProps {
  title: ComponentChildren;
  onClose: () => void;
  children?: ComponentChildren;
}

/** It is open for as long as it is drawn. Escape closes it, and the focus goes back. */
export function Dialog({ title, onClose, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const opener = document.activeElement;
    dialog.current?.showModal();
    return () => void setTimeout(() => opener instanceof HTMLElement && opener.focus());
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby="dialog-title" onClose={onClose}>
      <h2 id="dialog-title">{title}</h2>
      {children}
    </dialog>
  );
}

interface ConfirmProps extends DialogProps {
  /** What the button does, such as "Trip". */
  verb: string;
  dangerous?: boolean;
  disabled?: boolean;
  /** If it throws, the dialog stays and shows why. Otherwise it closes. */
  onConfirm: () => Promise<unknown>;
}

export function Confirm(props: ConfirmProps) {
  const action = useAction(() => props.onConfirm().then(props.onClose));
  const submit = (event: Event) => {
    event.preventDefault();
    if (!action.busy) void action.run();
  };
  return (
    <Dialog title={props.title} onClose={props.onClose}>
      <form class="stack" onSubmit={submit}>
        {props.children}
        <div class="row end">
          <button type="button" onClick={props.onClose}>
            {t("Cancel", "取消")}
          </button>
          <button
            type="submit"
            class={props.dangerous ? "danger" : "primary"}
            disabled={action.busy || props.disabled}
          >
            {props.verb}
          </button>
        </div>
        <Problem error={action.error} />
      </form>
    </Dialog>
  );
}
