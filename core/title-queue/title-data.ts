/** What a turn carries to `prepare` and `onChange`: JSON of up to 4 KiB. Augment this interface to type it. */
// eslint-disable-next-line @typescript-eslint/no-empty-object-type
export interface TitleData {}
