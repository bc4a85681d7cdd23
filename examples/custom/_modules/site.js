import { defineFunction, p } from 'saltpan';

export const label = defineFunction({
  summary: 'Name this machine by its site, rack and ID.',
  params: { site: p.str('The site'), upper: p.bool('Use capitals').default(false) },
  examples: ["salt '*' site.label ams upper=True"],
  run: async ({ site, upper }, ctx) => {
    const rack = await ctx.call('grains.get', ['rack'], { default: 'unknown' });
    const text = [site, rack, ctx.grains.get('id')].join('/');
    return upper ? text.toUpperCase() : text;
  },
});
