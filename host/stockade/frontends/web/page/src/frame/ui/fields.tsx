/** Form fields. Lists and calendars are the browser's own, which open past the frame's edge. */
import { type ComponentProps, type ReactNode, useContext, useState } from "react";
import { Shared } from "./context.ts";
import { Tooltip } from "./tooltip.tsx";

interface Labelled {
  label?: ReactNode;
  className?: string;
  size?: string;
  disabled?: boolean;
}

interface Option {
  label: ReactNode;
  value: string;
}

interface Model {
  id: string;
  providerId: string;
}

type NativeInput = Omit<ComponentProps<"input">, "size">;

function Field({ label, className = "", children }: Labelled & { children: ReactNode }) {
  return (
    // biome-ignore lint/a11y/noLabelWithoutControl: the control is a child
    <label className={`ui-field ${className}`}>
      {label && <span>{label}</span>}
      {children}
    </label>
  );
}

export function Input(props: NativeInput & Labelled & { wrapperClassName?: string }) {
  const { label, size, wrapperClassName, className = "", ...rest } = props;
  return (
    <Field label={label} className={wrapperClassName}>
      <input className={`ui-control ${className}`} data-size={size} {...rest} />
    </Field>
  );
}

export function TextArea(
  props: ComponentProps<"textarea"> & Labelled & { wrapperClassName?: string; error?: string | null },
) {
  const { label, error, wrapperClassName, className = "", ...rest } = props;
  return (
    <Field label={label} className={wrapperClassName}>
      <textarea className={`ui-control ${className}`} aria-invalid={Boolean(error)} {...rest} />
      {error && <small className="text-error">{error}</small>}
    </Field>
  );
}

export function Checkbox(
  props: Omit<NativeInput, "onChange"> & Labelled & { onChange?(checked: boolean): void; tooltip?: string },
) {
  const { label, size = "sm", tooltip, onChange, checked, className = "", ...rest } = props;
  return (
    <Tooltip content={tooltip}>
      <label className={`ui-choice ${className}`} data-size={size}>
        <input
          {...rest}
          type="checkbox"
          checked={Boolean(checked)}
          onChange={({ target }) => onChange?.(target.checked)}
        />
        {label}
      </label>
    </Tooltip>
  );
}

export function RadioButton(
  props: Omit<NativeInput, "onChange"> & Labelled & { onChange?(value: string): void },
) {
  const { label, size = "sm", onChange, className = "", ...rest } = props;
  return (
    <label className={`ui-choice ${className}`} data-size={size}>
      <input {...rest} type="radio" onChange={({ target }) => onChange?.(target.value)} />
      {label}
    </label>
  );
}

export function Select(
  props: Labelled & { options?: Option[]; value?: string; onChange?(value: string): void },
) {
  const { label, options = [], value, onChange, className, size, disabled } = props;
  // By index, so that a value that is not text comes back as it was.
  const chosen = options.findIndex((each) => each.value === value);
  return (
    <Field label={label} className={className}>
      <select
        className="ui-control"
        data-size={size}
        disabled={disabled}
        value={chosen}
        onChange={({ target }) => onChange?.((options[Number(target.value)] as Option).value)}
      >
        {chosen < 0 && (
          <option value={-1} disabled>
            Choose…
          </option>
        )}
        {options.map((each, index) => (
          <option key={each.value} value={index}>
            {each.label}
          </option>
        ))}
      </select>
    </Field>
  );
}

export function MultiSelect(
  props: Labelled & {
    options?: Option[];
    selected?: string[];
    onChange(selected: string[]): void;
    noneSelectedLabel?: string;
    filterInput?: boolean;
  },
) {
  const { options = [], selected = [], onChange, noneSelectedLabel = "None", className = "" } = props;
  const [filter, setFilter] = useState("");
  const chosen = options.filter((each) => selected.includes(each.value));
  const listed = options.filter((each) => String(each.label).toLowerCase().includes(filter.toLowerCase()));
  return (
    <div className={`ui-field ${className}`}>
      {props.label && <span>{props.label}</span>}
      <details className="ui-control ui-multiple" data-size={props.size}>
        <summary>{chosen.map((each) => each.label).join(", ") || noneSelectedLabel}</summary>
        <div>
          {props.filterInput && (
            <Input
              size="sm"
              placeholder="Filter"
              value={filter}
              onChange={(e) => setFilter(e.target.value)}
            />
          )}
          {listed.map(({ label, value }) => (
            <Checkbox
              key={value}
              label={label}
              checked={selected.includes(value)}
              onChange={(on) =>
                onChange(on ? [...selected, value] : selected.filter((each) => each !== value))
              }
            />
          ))}
        </div>
      </details>
    </div>
  );
}

export function Slider(
  props: Labelled & {
    min: number;
    max: number;
    step?: number;
    value: number;
    onChange(value: number): void;
    showValue?: boolean;
    formatValue?(value: number): string;
  },
) {
  const { label, min, max, step, value, onChange, disabled, showValue = true, formatValue = String } = props;
  return (
    <Field label={label} className={props.className}>
      <div className="ui-slider">
        <input
          type="range"
          {...{ min, max, step, value, disabled }}
          onChange={({ target }) => onChange(target.valueAsNumber)}
        />
        {showValue && <span aria-hidden>{formatValue(value)}</span>}
      </div>
    </Field>
  );
}

type When = Date | null | undefined;

/** The common props of react-datepicker. */
export function DatePicker(
  props: Labelled & {
    selected?: When;
    startDate?: When;
    endDate?: When;
    minDate?: When;
    maxDate?: When;
    selectsRange?: boolean;
    showTimeSelect?: boolean;
    onChange?(chosen: When | When[]): void;
  },
) {
  const { startDate = null, endDate = null, showTimeSelect, onChange } = props;
  const local = (date: When) => {
    if (!date || Number.isNaN(+date)) return "";
    return new Date(+date - date.getTimezoneOffset() * 60_000)
      .toISOString()
      .slice(0, showTimeSelect ? 16 : 10);
  };
  const input = (date: When, chosen: (date: Date | null) => void) => (
    <input
      className="ui-control"
      type={showTimeSelect ? "datetime-local" : "date"}
      value={local(date)}
      min={local(props.minDate)}
      max={local(props.maxDate)}
      disabled={props.disabled}
      onChange={({ target: { value } }) =>
        chosen(value ? new Date(showTimeSelect ? value : `${value}T00:00`) : null)
      }
    />
  );
  return (
    <Field label={props.label} className={props.className}>
      {props.selectsRange ? (
        <div className="ui-slider">
          {input(startDate, (date) => onChange?.([date, endDate]))}
          {input(endDate, (date) => onChange?.([startDate, date]))}
        </div>
      ) : (
        input(props.selected, (date) => onChange?.(date))
      )}
    </Field>
  );
}

export function ModelSelector(props: {
  className?: string;
  selectedModelId?: string | null;
  onChange(model: Model | null): void;
  labelOnNull?: string;
}) {
  const models = (useContext(Shared).models ?? []) as Model[];
  const nameOf = (model: Model) => `${model.providerId}/${model.id}`;
  const chosen = props.selectedModelId ?? "";
  const names = new Set([...models.map(nameOf), chosen].filter(Boolean));
  return (
    <select
      className={`ui-control ${props.className ?? ""}`}
      aria-label="Model"
      data-size="sm"
      value={chosen}
      onChange={({ target }) => props.onChange(models.find((each) => nameOf(each) === target.value) ?? null)}
    >
      <option value="" disabled={!props.labelOnNull}>
        {props.labelOnNull ?? "Choose a model"}
      </option>
      {[...names].map((name) => (
        <option key={name}>{name}</option>
      ))}
    </select>
  );
}
