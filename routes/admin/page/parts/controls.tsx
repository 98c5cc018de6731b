import type { ComponentProps, VNode } from 'preact'

interface Control {
  label: string
  value: string
  onChange (value: string): void
}

export function SearchBox ({ label, value, onChange }: Control): VNode {
  return (
    <input type="search" maxLength={512} placeholder={label} aria-label={label} autocomplete="off" autocapitalize="off"
      spellcheck={false} value={value} onInput={({ currentTarget }) => onChange(currentTarget.value)} />
  )
}

export type Options = [value: string, text: string][]

export function Choice ({ label, value, onChange, options }: Control & { options: Options }): VNode {
  return (
    <select aria-label={label} value={value} onChange={({ currentTarget }) => onChange(currentTarget.value)}>
      {options.map(([option, text]) => <option value={option}>{text}</option>)}
    </select>
  )
}

interface Labelled {
  label: string
  hint?: string
}

export function Field ({ label, hint, ...input }: Labelled & ComponentProps<'input'>): VNode {
  return <label class="field">{label} <input autocomplete="off" {...input} />{hint && <small>{hint}</small>}</label>
}

export function LongField ({ label, hint, ...area }: Labelled & ComponentProps<'textarea'>): VNode {
  const control = <textarea rows={4} spellcheck={false} {...area} />
  return <label class="field">{label} {control}{hint && <small>{hint}</small>}</label>
}
